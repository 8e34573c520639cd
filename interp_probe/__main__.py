from interp_probe.cli import main

main(prog_name="interp-probe")
