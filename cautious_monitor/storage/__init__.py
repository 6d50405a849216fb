"""What a model remembers: its journal and bundles, in a state folder or in memory."""
