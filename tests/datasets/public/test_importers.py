"""On small files of our own in each source's form."""

import json
from collections import Counter

import pytest

from cotenant_datasets.public.importers import gavel, gpumemnet, kace, lucid, milabench, pepr, timm


def read(importer, folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    left_out = Counter()
    return list(importer.read(folder, left_out)), left_out


def test_timm_merges_names_of_one_model_and_checks_parameter_counts(tmp_path):
    train = """model,train_step_time,train_batch_size,train_img_size,param_count
resnet50,100,256,224,25.56
tv_resnet50,104,256,224,25.56
ssl_resnet50,120,256,224,25.56
resnet18,50,256,224,12.0
"""
    infer = """model,infer_step_time,infer_batch_size,infer_img_size,param_count
resnet50,30,1024.0,224,25.56
resnet50,50,1024.0,288,25.56
"""
    files = {
        "train/benchmark-train-amp-nhwc-pt112-cu113-rtx3090.csv": train,
        "infer/benchmark-infer-amp-nchw-pt291-cu130-5090.csv": infer,
    }
    (training, inference), left_out = read(timm, tmp_path, files)
    job = training.rows[0].job
    assert (training.site, training.rows[0].step_time_ms) == ("timm-pt112-rtx3090", 104)
    assert (job.model, job.channels_last, job.attention) == ("timm/resnet50@224", True, "eager")
    assert (inference.gpu, inference.rows[0].job.phase) == ("rtx-5090", "inference")
    assert sorted(left_out.values()) == [1, 1]


def test_gavel_gives_each_pair_once_with_solo_times_and_failures(tmp_path):
    def campaign(a, b):
        speeds = {a: {"null": 10, a: [5, 5], b: [10, 2]}, b: {"null": 4, a: [2, 10], b: [0, 0]}}
        return json.dumps({card + end: speeds for card in gavel.GPUS for end in ("", "_unconsolidated")})

    names = ("LM (batch size 5)", "A3C")
    files = {
        "throughputs_2019.json": campaign(*names),
        "throughputs_2020.json": campaign(*(str((name, 1)) for name in names)),
    }
    runs = [run for run in read(gavel, tmp_path, files)[0] if run.site == "gavel-2020-v100"]
    assert [(len(run.rows), run.status) for run in runs] == [(1, "ok")] * 2 + [(2, "ok")] * 2 + [
        (2, "failed")
    ]
    first, second = runs[3].rows
    assert runs[3].sharing == "mps"
    assert (second.step_time_ms, second.job.solo.step_time_ms, second.other["black_box"]) == (500, 250, True)
    assert first.other["speed_capped"]


def test_lucid_keeps_placeholder_speeds_out_and_card_values_on_the_run(tmp_path):
    files = {
        "single_data.csv": "model,batchsize,amp,speed,gpu_util,gmem\n"
        "VGG,32,1,3200,40,2500\nPPO,32,0,5,10,2000\n",
        "colocate_info.csv": "model1,batchsize1,amp1,speed1,model2,batchsize2,amp2,speed2,gpu_util,gmem\n"
        "VGG,32,1,0.8,PPO,32,0,1.0,45,4520\n",
    }
    pair = read(lucid, tmp_path, files)[0][-1]
    assert [row.step_time_ms for row in pair.rows] == [12.5, None]
    assert [(row.memory_mib, row.job.solo.memory_mib) for row in pair.rows] == [(None, 2500), (None, 2000)]
    assert (pair.device_memory_mib, pair.rows[0].job.precision) == (4520, "amp_fp16")


def test_kace_merges_both_orders_and_drops_incomplete_groups(tmp_path):
    a, b = "albert-base-v2_batch2-train", "mobilenet_batch8-train"
    pairs, triples = kace.GROUPS
    files = {
        "baseline_labels.csv": f"Type,Exclusive100,sm%,memcap\n{a},20,90,2\n{b},200,15,1\n",
        pairs: f'workload1,workload2,"(LS100, BE100)"\n'
        f'{a},{b},"(8, 90)"\n{b},{a},"(110, 12)"\n{a},{a},"(9, None)"\n',
        triples: 'workload1,workload2,workload3,"(w1_100, w2_100, w3_100)"\n',
    }
    runs, left_out = read(kace, tmp_path, files)
    assert [row.step_time_ms for row in runs[-1].rows] == [200, 80]
    assert (len(runs), left_out.total()) == (3, 1)


def test_pepr_gives_allocated_and_reserved_mib(tmp_path):
    rows = "".join(f"resnet18,11689512,2.097152,1.048576,{name}\n" for name in ("derma", "derma_small"))
    runs, _ = read(pepr, tmp_path, {"all_results.csv": f"model,num_param,memR,memM,dataset\n{rows}"})
    found = {run.rows[0].memory_kind: run.rows[0].memory_mib for run in runs}
    assert (len(runs), found) == (2, pytest.approx({"allocated": 1000, "reserved": 2000}))


def test_gpumemnet_rebuilds_chains_and_keeps_runs_that_ran_out_of_memory(tmp_path):
    header = "Filename,Activations-Params,Total Parameters,Batch Size,Max GPU Memory (MiB),Avg GPUTL,Status\n"
    layers = [("conv2d", 64, 112), ("SELU", 64, 0), ("adaptive_avg_pool2d", 4, 0), ("linear", 2, 10)]
    line = 'input_channels:3_arch:{}_batch:8_input_size:4.out,"{}",{},8,2000,{},{}\n'.format
    lines = [
        line("uniform", layers, 122, -1, "SUCCESSFUL"),
        line("uniform", layers, 122, 30, "OOM_CRASH"),
        line("uniform", layers, 123, 30, "SUCCESSFUL"),
        line("dense", layers, 122, 30, "SUCCESSFUL"),
    ]
    files = dict.fromkeys(gpumemnet.SITES, header) | {"cnn_data_step1.csv": header + "".join(lines)}
    runs, left_out = read(gpumemnet, tmp_path, files)
    assert [(run.status, run.rows[0].utilization_pct) for run in runs] == [("ok", None), ("oom", None)]
    assert (runs[0].rows[0].job.model, left_out.total()) == ("chain/3x4x4/4/elu/2/", 2)


def test_milabench_takes_load_only_between_the_first_and_last_rate(tmp_path):
    def load(share, used=9000):
        return {"gpudata": {"0": {"memory": [used, 81920], "load": share}}}

    data = [load(0), {"rate": 100}, load(0.9, 9500), load(0.7), {"rate": 160}, {"rate": 200}, load(0)]
    events = [{"event": "start", "data": {"command": ["--batch-size", "32"]}}]
    events += [{"event": "data", "data": item} for item in data]
    path = tmp_path / "bert-tf32.D0.data"
    path.write_text("\n".join(map(json.dumps, events)))
    (row,) = milabench.read_log(path, "l4", "here").rows
    assert (row.step_time_ms, row.memory_mib, row.utilization_pct) == pytest.approx((200, 9500, 80))
