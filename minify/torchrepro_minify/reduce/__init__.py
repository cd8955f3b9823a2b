"""The one search loop, which knows neither torch nor what a candidate is made of."""
