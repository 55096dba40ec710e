"""The baselines that train a network's weights, and the loop that they share."""
