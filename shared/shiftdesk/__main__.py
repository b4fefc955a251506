from shiftdesk.cli.main import main

main()
