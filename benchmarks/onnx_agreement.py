"""Compare the ONNX route with PyTorch capture on full-size models, for both of PyTorch's exporters.

    python benchmarks/onnx_agreement.py FOLDER [MODEL...]

Exports are kept in FOLDER (about 1.5 GB), so only the first run is slow. The exit status is 1
unless parameters and FLOPs agree within 2%, and predicted step time and memory within 10%.
"""

import sys
import warnings
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from torch import nn

import cotenant
from cotenant.costs.summary import summarize
from cotenant.graphs.loading import load_graph

IMAGE, TOKENS = {"image_size": 224}, {"seq_len": 128}
MODELS = {
    **dict.fromkeys(("resnet50", "mobilenet_v3_large", "efficientnet_b0", "densenet121"), IMAGE),
    **dict.fromkeys(("convnext_tiny", "vit_small_patch16_224", "swin_tiny_patch4_window7_224"), IMAGE),
    **dict.fromkeys(("bert", "gpt2", "llama", "transformer_encoder", "lstm", "gru"), TOKENS),
}
EXPORTERS = ("torchscript", "dynamo")
SETTINGS = [
    {"batch_size": 32},
    {"batch_size": 64, "precision": "amp_fp16"},
    {"batch_size": 32, "phase": "inference"},
]
TOLERANCES = {"parameters": 0.02, "FLOPs": 0.02, "step time": 0.10, "memory": 0.10}


def build(name):
    class FirstOutput(nn.Module):
        def __init__(self, inner, **kwargs):
            super().__init__()
            self.inner, self.kwargs = inner, kwargs

        def forward(self, x):
            return self.inner(x, **self.kwargs)[0]

    def language_model(body, width_in, width_out):
        return nn.Sequential(nn.Embedding(20_000, width_in), body, nn.Linear(width_out, 20_000))

    match name:
        case "bert":
            return FirstOutput(transformers.BertForMaskedLM(transformers.BertConfig()))
        case "gpt2":
            return FirstOutput(transformers.GPT2LMHeadModel(transformers.GPT2Config()), use_cache=False)
        case "llama":
            widths = {"hidden_size": 768, "intermediate_size": 2048, "num_hidden_layers": 8}
            config = transformers.LlamaConfig(**widths, num_attention_heads=12, num_key_value_heads=4)
            return FirstOutput(transformers.LlamaForCausalLM(config), use_cache=False)
        case "transformer_encoder":
            layer = nn.TransformerEncoderLayer(512, 8, batch_first=True)
            return language_model(nn.TransformerEncoder(layer, 6), 512, 512)
        case "lstm":
            return language_model(FirstOutput(nn.LSTM(650, 650, 2, batch_first=True)), 650, 650)
        case "gru":
            layers = nn.GRU(256, 512, 3, batch_first=True, bidirectional=True)
            return language_model(FirstOutput(layers), 256, 1024)
    return (
        torchvision.models.get_model(name)
        if name in torchvision.models.list_models()
        else timm.create_model(name)
    )


def example(name):
    return torch.randn(2, 3, 224, 224) if MODELS[name] is IMAGE else torch.randint(1, 1000, (2, 128))


def export(name, folder):
    """In training mode, with a symbolic batch and sequence length."""
    module, x = build(name).train(), example(name)
    axes = {0: "batch"} if MODELS[name] is IMAGE else {0: "batch", 1: "tokens"}
    options = {
        "torchscript": {
            "dynamo": False,
            "dynamic_axes": {"x": axes},
            "training": torch.onnx.TrainingMode.TRAINING,
            "do_constant_folding": False,
        },
        "dynamo": {"dynamo": True, "dynamic_shapes": (axes,), "verbose": False},
    }
    for exporter in EXPORTERS:
        try:
            path = folder / f"{name}.{exporter}.onnx"
            torch.onnx.export(module, (x,), path, input_names=["x"], **options[exporter])
        except Exception as error:
            print(f"PyTorch cannot export {name} with {exporter}: {str(error)[:100]!r}", file=sys.stderr)
        # The importer never reads it.
        path.with_suffix(".onnx.data").unlink(missing_ok=True)


def figures(predictor, path, sizes):
    graph = load_graph(path)
    totals = summarize(graph, batch_size=32, sizes=sizes)
    jobs = [
        predictor.predict({"gpu": "a100-sxm4-80gb", "jobs": [{"model": path, **sizes, **setting}]}).jobs[0]
        for setting in SETTINGS
    ]
    return {
        "parameters": [graph.parameter_count],
        "FLOPs": [totals.forward_flops + totals.backward_flops],
        "step time": [job.step_time_ms.value for job in jobs],
        "memory": [job.memory_mib.value for job in jobs],
    }


def main():
    warnings.simplefilter("ignore")
    folder, names = Path(sys.argv[1]), sys.argv[2:] or list(MODELS)
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        if not (folder / f"{name}.json").exists():
            export(name, folder)
        with torch.device("meta"):
            module = build(name)
        cotenant.capture(module, (example(name),)).save(folder / f"{name}.json")
    predictor = cotenant.Predictor()
    print(f"| model | exporter | {' | '.join(TOLERANCES)} |\n|---|---|{'--:|' * len(TOLERANCES)}")
    agree = True
    for name in names:
        captured = figures(predictor, folder / f"{name}.json", MODELS[name])
        for exporter in EXPORTERS:
            if not (path := folder / f"{name}.{exporter}.onnx").exists():
                continue
            worst = {
                figure: max((a / b - 1 for a, b in zip(values, captured[figure], strict=True)), key=abs)
                for figure, values in figures(predictor, path, MODELS[name]).items()
            }
            agree &= all(abs(worst[figure]) <= limit for figure, limit in TOLERANCES.items())
            print(f"| {name} | {exporter} | {' | '.join(f'{each:+.1%}' for each in worst.values())} |")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
