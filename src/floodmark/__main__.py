from floodmark.cli.main import main

main()
