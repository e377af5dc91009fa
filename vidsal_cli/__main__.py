from vidsal_cli.commands.app import main

main()
