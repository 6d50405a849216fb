"""The `cautious-monitor` command. Heavy imports wait inside the commands."""
