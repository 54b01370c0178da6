from duckflow.cli import main

main()
