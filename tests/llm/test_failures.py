"""The many ways in which providers say the same thing."""

import json

import pytest

from skein_llm import Connection
from skein_llm.failures import ProviderError, Transient, judge


def judged(status, message):
    body = json.dumps({"error": {"message": message}})
    return judge(ProviderError(status, body), Connection("custom", "mock", api_key="key"))


@pytest.mark.parametrize(
    ("status", "message", "window"),
    [
        (400, "request (5000 tokens) exceeds the available context size (4096 tokens)", 4096),
        (400, "This model's maximum context length is 8192 tokens. You requested 9000", 8192),
        (400, "The prompt (length 9000) is longer than the maximum model length of 8192", 8192),
        (400, "Input tokens exceed the configured limit of 272000 tokens.", 272_000),
        (400, "Your input exceeds the context window of this model.", None),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        (
            400,
            "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000",
            200_000,
        ),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", 8),
        (
            400,
            "Prompt has 40000 tokens, too large for model with 32768 maximum context length",
            32_768,
        ),
        (400, "Please reduce the length of the messages or completion.", None),
        (400, "Please reduce the length of the messages. Current length is 9 while limit is 8", 8),
        (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000", 6000),
        (429, "Request too large on tokens per min (TPM): Limit 30000, Requested 40000", 30_000),
        (413, "Request body too large for gpt-4.1 model. Max size: 8000 tokens.", 8000),
        (413, "", None),
        (400, "prompt too long; exceeded max context length by 120 tokens", None),
        (500, "the input length exceeds the context length", None),
        (400, "The model is loaded with context length of only 4096 tokens", 4096),
        (400, "Input is too long for requested model.", None),
    ],
)
def test_an_overflow_is_known_in_any_wording(status, message, window):
    error = judged(status, message)
    assert (error.kind, error.window) == ("overflow", window)


@pytest.mark.parametrize(
    ("status", "message", "words"),
    [
        (400, "API key not valid. Please pass a valid API key.", "refused the key"),
        (400, "Your credit balance is too low to access the API.", "out of credit"),
        (429, "Rate limit exceeded: free-models-per-day", "out of credit or quota"),
        (400, "You have reached your specified API usage limits.", "out of credit or quota"),
        (429, "You have reached your specified workspace API usage limits.", "out of credit"),
        (400, "Function tools with reasoning_effort are not supported", "--reasoning-effort"),
        (400, "`temperature` is deprecated for this model.", "SKEIN_TEMPERATURE"),
        (400, "mock is not a valid model ID", "has no model"),
        (400, "Model Not Exist", "has no model"),
        (404, "No endpoints found that support image input", "refused the request"),
        (500, "image input is not supported", "refused the request"),
    ],
)
def test_the_words_count_for_more_than_the_status(status, message, words):
    assert words in str(judged(status, message))


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (429, "Rate limit reached on tokens per minute (TPM): Limit 6000, Used 5000"),
        (429, "Too many tokens, please wait before trying again."),
        (429, "Rate limit reached. Reduce the prompt length or the maximum number of tokens."),
        (429, "Limit of 30 requests per minute reached. Upgrade for higher daily limits."),
        (400, "tool_use_failed"),
        (400, "output_parse_failed"),
        (500, "context deadline exceeded"),
    ],
)
def test_a_passing_fault_is_not_taken_for_a_lasting_one(status, message):
    assert isinstance(judged(status, message), Transient)


def test_an_error_that_echoes_the_request_is_judged_by_its_message():
    body = {"error": {"message": "Odd field", "input": "the daily context window, invalid api key"}}
    error = judge(ProviderError(400, json.dumps(body)), Connection("custom", "mock"))
    assert error.kind == "rejected"


def test_a_subscription_is_hintd_by_signing_in():
    error = judge(ProviderError(401, "No"), Connection("litellm", "chatgpt/gpt-5.4"))
    assert "skein auth login chatgpt" in str(error)


@pytest.mark.parametrize(
    ("status", "message", "kind", "words"),
    [
        (404, "No endpoints found that support tool use.", "unavailable", "cannot call tools"),
        (400, "gemma does not support tools", "unavailable", "cannot call tools"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice', "unavailable", "call tools"),
        (403, "Key limit exceeded (total limit)", "unavailable", "out of credit or quota"),
        (403, "Request blocked by content policy", "rejected", "refused the request"),
        (403, "It requires moderation. Your input was flagged", "refusal", "declined"),
    ],
)
def test_a_gateways_or_local_servers_error_gets_its_true_cause(status, message, kind, words):
    error = judged(status, message)
    assert error.kind == kind and words in str(error)


@pytest.mark.parametrize("status", [403, 404, 503])
def test_an_error_page_over_plain_http_names_the_proxy(monkeypatch, status):
    monkeypatch.setenv("http_proxy", "http://me:secret@127.0.0.1:9")
    page = ProviderError(status, "<html>No</html>")
    said = str(judge(page, Connection("custom", "mock", "http://model.test/v1")))
    assert "http_proxy" in said and "model.test to no_proxy" in said and "secret" not in said
    assert "proxy" not in str(judge(page, Connection("custom", "mock", "http://127.0.0.1:8/v1")))
