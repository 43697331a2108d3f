"""What the `skein` command starts."""

import gc


def main() -> None:
    gc.disable()  # imports make no garbage, and looking for it holds up the launch
    from skein_cli import main as command_line

    gc.freeze()
    gc.enable()
    command_line.main()


if __name__ == "__main__":
    main()
