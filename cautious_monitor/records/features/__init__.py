"""Table rows: their cells, and the encoder that makes an embedding of them."""
