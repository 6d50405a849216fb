from cautious_monitor.cli.app import main

main()
