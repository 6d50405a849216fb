"""What runs inside the peers' environments. Nothing here may import cautious-monitor."""
