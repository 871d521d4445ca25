"""What running on several GPUs costs a data-parallel job."""
