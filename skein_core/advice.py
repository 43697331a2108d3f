"""What several errors advise. Each wording is true on the command line and in a dialogue."""

OTHER_PROVIDER = "choose another provider (--provider, or /login)"
OTHER_MODEL = "choose another model (--model, or /model)"
FROM_MODELS = "from `skein models` or /model"
CHECK_URL = "Check the base URL (--base-url, or /login)"
OTHER_MODE = "Change the mode (--mode, or /mode) and go on"
OTHER_CHECK = "To use another command, give --check or /check"
CHOOSE = "--choose N or /choose N"
CONTINUE = "go on with --continue or /resume"


def log_in(provider: str) -> str:
    return f"`skein auth login {provider}` or /login"
