from recopt.cli import main

main(prog_name="recopt")
