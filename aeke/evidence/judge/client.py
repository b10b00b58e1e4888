"""Ask a server that speaks OpenAI's chat API. Only this module opens a connection."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from aeke.errors import InputError, UnavailableError, require
from aeke.evidence.judge.prompts import ANSWER_SCHEMA, INSTRUCTIONS, Prompt, parse_answer
from aeke.store.redaction import redact_secrets

MAX_CONSECUTIVE_FAILURES = 10
ANSWER_TOKENS = 16  # expected
_SCHEMA = {"name": "judgement", "strict": True, "schema": ANSWER_SCHEMA}
_FORMAT = {"response_format": {"type": "json_schema", "json_schema": _SCHEMA}}
_SAMPLING = {"temperature": 0, "max_tokens": 1024}
_REASONING = {"max_completion_tokens": 4096}
# Servers and models reject different parameters. The first set that is accepted is kept.
PARAMETER_SETS: tuple[dict[str, Any], ...] = (
    _FORMAT | _SAMPLING | {"logprobs": True, "top_logprobs": 5},
    _FORMAT | _SAMPLING,
    _SAMPLING,
    _FORMAT | _REASONING,
    _REASONING,
)


@dataclass(frozen=True)
class ClientConfig:
    endpoint: str
    model: str
    budget: int | None = None  # tokens, of prompts and answers together
    concurrency: int = 4
    timeout: float = 60.0  # seconds, for each attempt
    retries: int = 3
    api_key_env: str = "AEKE_API_KEY"  # not OPENAI_API_KEY, which would go to any endpoint

    def __post_init__(self) -> None:
        try:
            url = urlsplit(self.endpoint)
            is_valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
        except ValueError:
            is_valid = False
        require(
            is_valid,
            "--endpoint must be a URL such as http://localhost:8080/v1, "
            f"got {redact_secrets(self.endpoint)!r}.",
        )
        require(bool(self.model), "--model cannot be empty.")
        limits = {"budget": (1, 10**12), "concurrency": (1, 256), "retries": (0, 20)}
        for name, (low, high) in (limits | {"timeout": (0.001, 86_400)}).items():
            value = getattr(self, name)
            require(
                value is None or low <= value <= high,
                f"--{name} must be from {low:,} to {high:,}, got {value}.",
            )


class Reply(NamedTuple):
    status: Literal["answered", "unsure", "refused", "malformed", "failed"]
    score: float | None = None  # the probability that the triple is false
    tokens: int = 0
    error: str = ""  # if it failed


class JudgeClient:
    def __init__(self, config: ClientConfig) -> None:
        try:
            import openai
        except ImportError:
            raise InputError("`aeke judge` needs an extra: pip install '.[judge]'.") from None
        self.config = config
        self._key = os.environ.get(config.api_key_env, "").strip()
        require(
            self._key.isascii() and self._key.isprintable(),
            f"The key in {config.api_key_env} has characters that a header cannot hold.",
        )
        self._parameter_index = 0
        # The client would send OPENAI_CUSTOM_HEADERS, credentials included, to any endpoint.
        lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
        names = {line.partition(":")[0].strip() for line in lines if ":" in line}
        headers: dict[str, Any] = {n: openai.omit for n in names if n.lower() != "authorization"}
        self._client = openai.OpenAI(
            base_url=config.endpoint,
            api_key=self._key or "none",
            organization="",  # or the client would send OpenAI's from the environment
            project="",
            default_headers=headers | {"Authorization": f"Bearer {self._key or 'none'}"},
            timeout=config.timeout,
            max_retries=config.retries,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def ask_all(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Reply]]:
        """Yield each reply with its prompt's index. They are sent in order, within the budget."""
        pending: dict[Future[Reply], int] = {}
        estimates = [prompt.token_estimate + ANSWER_TOKENS for prompt in prompts]
        budget = self.config.budget or float("inf")
        next_index = 0
        failure_count = 0
        with self._client, ThreadPoolExecutor(self.config.concurrency) as pool:
            while True:
                while (
                    next_index < len(prompts)
                    and len(pending) < self.config.concurrency
                    and estimates[next_index] <= budget
                ):
                    pending[pool.submit(self._request_reply, prompts[next_index])] = next_index
                    budget, next_index = budget - estimates[next_index], next_index + 1
                if not pending:
                    return
                for future in wait(pending, return_when=FIRST_COMPLETED).done:
                    index, reply = pending.pop(future), future.result()
                    budget += estimates[index] - reply.tokens if reply.tokens else 0
                    failure_count = failure_count + 1 if reply.status == "failed" else 0
                    yield index, reply
                    if failure_count >= min(MAX_CONSECUTIVE_FAILURES, len(prompts)):
                        raise UnavailableError(
                            f"{failure_count} requests in a row failed: {reply.error} The answers "
                            "so far are kept. Check the server, and run the same command again."
                        )

    def _request_reply(self, prompt: Prompt) -> Reply:
        import openai

        messages: Any = [
            {"role": "system", "content": INSTRUCTIONS},
            {"role": "user", "content": prompt.text},
        ]
        for index in range(self._parameter_index, len(PARAMETER_SETS)):
            try:
                response = self._client.chat.completions.with_raw_response.create(
                    model=self.config.model, messages=messages, **PARAMETER_SETS[index]
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                message = self._describe_error(error)
            except openai.APIError as error:
                message = self._describe_error(error)
                require(
                    getattr(error, "status_code", None) not in (401, 403, 404),
                    f"{message} Check --endpoint (it usually ends in /v1), --model, and the key "
                    f"in the environment variable {self.config.api_key_env}.",
                )
                break
            else:
                self._parameter_index = index
                return _parse_response(response.http_response)
        return Reply("failed", error=message)

    def _describe_error(self, error: Exception) -> str:
        """Return the text of `error` without the API key, which a server may include in it."""
        text = f"{error} {getattr(error, 'body', None) or ''}".strip()
        text = text.replace(self._key, "***") if self._key else text
        return redact_secrets(f"{self.config.endpoint}: {text[:300].rstrip('.')}.")


def _parse_response(response: Any) -> Reply:
    try:
        body = response.json()
        choice = body["choices"][0]
        tokens = max(int((body.get("usage") or {}).get("total_tokens") or 0), 0)
        message = choice["message"]
        if message.get("refusal") or choice.get("finish_reason") == "content_filter":
            return Reply("refused", tokens=tokens)
    except (ValueError, LookupError, TypeError, AttributeError):
        return Reply("failed", error="The response is not a chat completion.")
    try:
        score = parse_answer(
            message["content"], (choice.get("logprobs") or {}).get("content") or ()
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        return Reply("malformed", tokens=tokens)
    return Reply("unsure" if score is None else "answered", score, tokens)
