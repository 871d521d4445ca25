"""Models of text and speech."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIKITEXT2_WORDS = 33_278
# The measured runs built their vocabularies from the data and did not record them: 3,000 to 10,000 words.
MULTI30K_WORDS = 5_000
_WIDTH, _HEADS, _LONGEST_SENTENCE = 512, 8, 512


class WordModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Embedding(WIKITEXT2_WORDS, 200), nn.Dropout(0.2))
        self.lstm = nn.LSTM(200, 200, 2, dropout=0.2)
        self.decode = nn.Sequential(nn.Dropout(0.2), nn.Linear(200, WIKITEXT2_WORDS))

    def forward(self, words: Tensor) -> Tensor:
        scores: Tensor = self.decode(self.lstm(self.embed(words.t()))[0])
        return scores


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(_WIDTH, _WIDTH) for _ in range(4))
        self.dropout = nn.Dropout(0.1)
        self.norm = nn.LayerNorm(_WIDTH)

    def forward(self, x: Tensor, memory: Tensor, hidden: Tensor) -> Tensor:
        q, k, v = (
            project(source).unflatten(-1, (_HEADS, -1)).transpose(1, 2)
            for project, source in ((self.query, x), (self.key, memory), (self.value, memory))
        )
        scores = (q @ k.mT / q.shape[-1] ** 0.5).masked_fill(hidden, -torch.inf)
        mixed = (self.dropout(scores.softmax(-1)) @ v).transpose(1, 2).flatten(2)
        y: Tensor = self.norm(self.dropout(self.out(mixed)) + x)
        return y


class _Layer(nn.Module):
    def __init__(self, attentions: int) -> None:
        super().__init__()
        self.attentions = nn.ModuleDict({str(number): _Attention() for number in range(attentions)})
        self.feed = nn.Sequential(
            nn.Conv1d(_WIDTH, 4 * _WIDTH, 1), nn.ReLU(), nn.Conv1d(4 * _WIDTH, _WIDTH, 1), nn.Dropout(0.1)
        )
        self.norm = nn.LayerNorm(_WIDTH)

    def forward(self, x: Tensor, *contexts: tuple[Tensor, Tensor]) -> Tensor:
        for attention, (memory, hidden) in zip(self.attentions.values(), contexts, strict=True):
            x = attention(x, memory, hidden)
        y: Tensor = self.norm(self.feed(x.mT).mT + x)
        return y


class Translator(nn.Module):
    """The original Transformer, with its attention spelled out."""

    positions: Tensor

    def __init__(self, *, tied: bool) -> None:
        super().__init__()
        self.source_words, self.target_words = (nn.Embedding(MULTI30K_WORDS, _WIDTH) for _ in range(2))
        angles = torch.arange(_LONGEST_SENTENCE)[:, None] / 10_000 ** (torch.arange(0, _WIDTH, 2) / _WIDTH)
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        self.encoder = nn.ModuleList(_Layer(1) for _ in range(6))
        self.decoder = nn.ModuleList(_Layer(2) for _ in range(6))
        self.project = nn.Linear(_WIDTH, MULTI30K_WORDS, bias=False)
        if tied:
            self.project.weight = self.target_words.weight

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        length = target.shape[1]
        padding = (source < 0)[:, None, None]
        future = torch.ones(length, length, dtype=torch.bool, device=target.device).triu(1)
        memory = self.source_words(source) + self.positions[: source.shape[1]]
        for layer in self.encoder:
            memory = layer(memory, (memory, padding))
        x = self.target_words(target) + self.positions[:length]
        for layer in self.decoder:
            x = layer(x, (x, future), (memory, padding))
        scores: Tensor = self.project(x)
        return scores


class _SpeechLayer(nn.Module):
    def __init__(self, source: int, *, normalized: bool) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(source) if normalized else nn.Identity()
        self.gru = nn.GRU(source, 800, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:
        both = self.gru(self.norm(x.flatten(0, 1)).view_as(x))[0]
        y: Tensor = both.unflatten(-1, (2, -1)).sum(2)
        return y


class DeepSpeech2(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(
            *(nn.Conv2d(1, 32, (41, 11), 2, (20, 5)), nn.BatchNorm2d(32), nn.Hardtanh(0, 20, inplace=True)),
            *(
                nn.Conv2d(32, 32, (21, 11), (2, 1), (10, 5)),
                nn.BatchNorm2d(32),
                nn.Hardtanh(0, 20, inplace=True),
            ),
        )
        self.layers = nn.Sequential(
            *(_SpeechLayer(800 if n else 32 * 41, normalized=n > 0) for n in range(5))
        )
        self.head = nn.Sequential(nn.BatchNorm1d(800), nn.Linear(800, 29, bias=False))

    def forward(self, spectrogram: Tensor, transcript: Tensor) -> Tensor:
        x = self.layers(self.front(spectrogram).flatten(1, 2).permute(2, 0, 1).contiguous())
        frames, batch = x.shape[:2]
        scores = self.head(x.flatten(0, 1)).view(frames, batch, -1).float().log_softmax(-1)
        lengths = torch.full((batch,), frames), torch.full((batch,), transcript.shape[1])
        return functional.ctc_loss(scores, transcript, *lengths, zero_infinity=True)
