from art.cli.main import main

main()
