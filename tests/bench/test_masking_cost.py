import pytest

from bench import masking
from skein_runtime.store.secrets import Secrets


def test_it_gives_a_ratio_only_if_the_secrets_were_masked(monkeypatch):
    figures = masking.measure(megabytes=10, rounds=1)
    assert figures["ratio"] == figures["masked_s"] / figures["plain_s"]
    monkeypatch.setattr(Secrets, "mask", lambda _, text: text)
    with pytest.raises(RuntimeError, match="not read and masked"):
        masking.measure(megabytes=10, rounds=1)
