from cotenant.gpus.catalog import Catalog
from cotenant_service.simulator.reading import read_trace


def test_a_trace_writes_empty_cells_and_names_its_encoding_as_any_table_does(tmp_path):
    path = tmp_path / "trace.csv"
    content = "id,model,batch_size,arrival_s,duration_s,remaining_steps\nŁódź,m,8,0,N/A,50\nb,m,8,5,60,-\n"
    path.write_bytes(content.encode("cp1250"))
    trace, _ = read_trace(path, Catalog(), "cp1250")
    lengths = [(arrival.job.id, arrival.duration_s, arrival.job.remaining_steps) for arrival in trace]
    assert lengths == [("Łódź", None, 50), ("b", 60, None)]
