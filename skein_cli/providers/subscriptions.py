"""Plans that are paid by the month. LiteLLM signs in to them, and keeps and renews the token."""

import importlib
import os
from pathlib import Path

from attrs import frozen

from skein_runtime.errors import SkeinError


@frozen
class Subscription:
    id: str  # LiteLLM's prefix for its models
    title: str
    default_model: str
    file_variable: str  # with which LiteLLM lets the token's file be renamed
    file_name: str

    def token_file(self) -> Path:
        """Where LiteLLM keeps the token. To ask LiteLLM itself would take seconds."""
        default = Path.home() / ".config/litellm" / self.id
        folder = os.environ.get(f"{self.id.upper()}_TOKEN_DIR", default)
        return Path(folder, os.environ.get(self.file_variable, self.file_name)).expanduser()

    def sign_in(self) -> None:
        """Prints a page and a code, and waits until the user has entered it there."""
        from skein_llm.litellm_setup import import_litellm

        import_litellm()
        module = importlib.import_module(f"litellm.llms.{self.id}.authenticator")
        had_token = self.token_file().exists()
        umask = os.umask(0o077)  # or LiteLLM leaves the token readable by everybody
        try:
            module.Authenticator().get_access_token()
        except BaseException as error:
            # A sign-in that was given up leaves a note there, which would hold up the next one.
            if not had_token:
                self.token_file().unlink(missing_ok=True)
            if not isinstance(error, Exception):
                raise
            cause = " ".join(str(error).split()).rstrip(".")
            cure = f"Check the network, and run `skein auth login {self.id}` again"
            raise SkeinError(f"The sign-in to {self.title} failed: {cause}. {cure}.") from None
        finally:
            os.umask(umask)


_ROWS = (
    Subscription("chatgpt", "ChatGPT", "gpt-6.2-sol", "CHATGPT_AUTH_FILE", "auth.json"),
    Subscription(
        "github_copilot",
        "GitHub Copilot",
        "claude-sonnet-5.5",
        "GITHUB_COPILOT_ACCESS_TOKEN_FILE",
        "access-token",
    ),
)
SUBSCRIPTIONS = {plan.id: plan for plan in _ROWS}


def subscription_of(model: str) -> Subscription | None:
    prefix, slash, _ = model.partition("/")
    return SUBSCRIPTIONS.get(prefix) if slash else None
