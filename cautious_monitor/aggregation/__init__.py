"""The aggregator, which counts each record and label once, and the evaluator, which judges them."""
