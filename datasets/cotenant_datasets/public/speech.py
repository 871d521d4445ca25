"""ElasticFlow's speech model, from its description. It is not the zoo's `deepspeech2`."""

from typing import Any

from torch import Tensor, nn

from cotenant_datasets.zoo import Definition, Input

MEL_BINS, CHANNELS, WIDTH, CLASSES = 128, 32, 512, 29


class SpeechModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(nn.Conv2d(1, CHANNELS, 3, 2, 1))
        for _ in range(2):
            self.front.extend([nn.GELU(), nn.Conv2d(CHANNELS, CHANNELS, 3, 1, 1)])
        self.narrow = nn.Linear(CHANNELS * MEL_BINS // 2, WIDTH)
        self.recurrent = nn.GRU(WIDTH, WIDTH, 5, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * WIDTH, CLASSES)

    def forward(self, spectrogram: Tensor) -> Tensor:
        frames = self.narrow(self.front(spectrogram).flatten(1, 2).transpose(1, 2))
        scores: Tensor = self.head(self.recurrent(frames)[0])
        return scores


def build_speech_model(name: str, frames: int, options: dict[str, Any]) -> Definition:
    return Definition("ElasticFlow's DeepSpeech2", "speech", SpeechModel, (Input((1, MEL_BINS, frames)),))
