"""From a drift alert to a better bundle: what to label, the refit, and its gate."""
