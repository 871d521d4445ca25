"""Capture and predict a seeded sample of timm, and transformers architectures from their default configs.

    python benchmarks/capture_coverage.py [memory] [transformers] [timm]

The exit status is 1 unless 95% of each library succeeds and an 8B model captures in under 2 GB.
"""

import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cotenant
from cotenant.costs.summary import operators_without_rule

ARCHITECTURES = """
    AlbertForMaskedLM BartForConditionalGeneration BertForSequenceClassification BloomForCausalLM CLIPModel
    DebertaV2ForMaskedLM Dinov2Model DistilBertForMaskedLM FalconForCausalLM Gemma2ForCausalLM GPT2LMHeadModel
    GPTNeoXForCausalLM LlamaForCausalLM MistralForCausalLM MixtralForCausalLM OPTForCausalLM Phi3ForCausalLM
    Qwen3ForCausalLM RobertaForMaskedLM SegformerForSemanticSegmentation SwinForImageClassification
    T5ForConditionalGeneration ViTForImageClassification Wav2Vec2ForCTC WhisperForConditionalGeneration
"""


def covers(library, models, folder):
    from cotenant_datasets.zoo import definition_for

    predictor, seconds, resizable, with_rules = cotenant.Predictor(), [], 0, 0
    for number, model in enumerate(models):
        try:
            start = time.process_time()
            graph = definition_for(model).capture()
            spent = time.process_time() - start
            graph.save(path := folder / f"{library}-{number}.json")
            predictor.predict({"gpu": "a100-sxm4-80gb", "jobs": [{"model": path, "batch_size": 8}]})
        except cotenant.InputError as error:
            print(f"{model} failed: {error}", flush=True)
            continue
        seconds.append(spent)
        resizable += any(each.minimum != each.maximum for each in graph.sizes.values())
        with_rules += not operators_without_rule(graph)
        print(
            Path(model).name,
            f"{spent:.1f} s",
            *map(tuple, graph.sizes.values()),
            *operators_without_rule(graph),
        )
    print(
        f"{library}: {len(seconds)} of {len(models)} capture and predict, {with_rules} with a rule for every "
        f"operator, {resizable} at other sizes; median capture {statistics.median(seconds):.1f} s"
    )
    return len(seconds) >= 0.95 * len(models)


def timm_sample(folder):
    import timm

    return covers(
        "timm", [f"timm/{name}" for name in random.Random(0).sample(timm.list_models(), 100)], folder
    )


def transformers_architectures(folder):
    import transformers

    for name in ARCHITECTURES.split():
        getattr(transformers, name).config_class(architectures=[name]).save_pretrained(folder / name)
    return covers("transformers", [str(folder / name) for name in ARCHITECTURES.split()], folder)


def memory(folder):
    code = "from cotenant_datasets.zoo import ZOO; ZOO['llama-8b'].capture()"
    subprocess.run([sys.executable, "-c", code], check=True)
    peak_gb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    print(f"llama-8b: {peak_gb:.2f} GB at the peak, imports included")
    return peak_gb < 2


if __name__ == "__main__":
    parts = {"memory": memory, "transformers": transformers_architectures, "timm": timm_sample}
    with tempfile.TemporaryDirectory() as scratch:
        passed = [parts[name](Path(scratch)) for name in sys.argv[1:] or parts]
    sys.exit(not all(passed))
