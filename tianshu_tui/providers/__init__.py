"""Models: the catalog of vendors and prices, and the three wire protocols."""
