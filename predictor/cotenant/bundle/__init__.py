"""A bundle: the trained networks, the sites, the calibration and the card that describes them."""
