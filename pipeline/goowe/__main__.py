from goowe.cli import main

main()
