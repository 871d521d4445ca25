"""A bundle's errors on a user's tables, as figures and as a page. Nothing here needs torch."""
