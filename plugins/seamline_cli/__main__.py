from seamline_cli.main import main

main()
