from cotenant_datasets.public.philly import read_philly


def test_every_job_is_read_in_order_of_arrival(measurements):
    jobs = read_philly(measurements)
    assert (len(jobs), sum(job.gpus == 1 for job in jobs), jobs[0].arrival_s) == (82_247, 76_627, 0)
    assert jobs == sorted(jobs)
