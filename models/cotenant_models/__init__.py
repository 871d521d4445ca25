"""E-GGAT in torch: training, calibration, evaluation and export. Internal."""
