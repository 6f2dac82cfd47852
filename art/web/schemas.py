"""The request and response bodies of the API."""

from typing import Annotated, Any, Literal, cast

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, StrictBool

from art.core.answer_types import ANSWER_TYPES, TypeName
from art.core.errors import SetupError
from art.core.result import AnswerSource, Status
from art.core.serialization import replace_surrogates
from art.runtime.request import Options
from art.runtime.voting import MAX_SAMPLES

Text = Annotated[str, AfterValidator(replace_surrogates)]
FileText = Annotated[Text, AfterValidator(lambda text: text.replace("\r\n", "\n").replace("\r", "\n"))]
"""Text whose line endings are normalized, as when a file is read."""
Temperature = Annotated[float, Field(ge=0, le=2)]


class RequestBody(BaseModel):
    """An unknown field is rejected, so that a misspelled option is not silently ignored."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class HistoryMessage(RequestBody):
    role: Literal["user", "assistant"]
    content: Text


class HistoryRun(RequestBody):
    program: Text


class SolveRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"question": "What is 35% of 240?"}]})

    question: Text
    """What to answer."""
    stream: bool = False
    """Send the events writing, reasoning, retrying, step_started and step_finished, and last result or error."""
    task: Text | None = None
    """Use this task's demonstrations first."""
    describe: Text | None = None
    """The instruction of a new task."""
    history: list[HistoryMessage | HistoryRun] = []
    """Earlier turns: the `program` of each earlier result, or messages with a role (user or assistant) and content."""
    answer_type: TypeName | None = None
    """The type that the answer must have."""
    answer_schema: dict[str, JsonValue] | None = None
    """A JSON Schema that the answer must fit. The answer is then JSON text."""
    choices: list[Text] | None = None
    """The allowed answers."""
    context: JsonValue = None
    """Passed to tools, and never shown to the model. It cannot override the context of the API key."""
    allow_tools: list[Text] | None = None
    """Only these of the server's tools."""
    allow_tasks: list[Text] | None = None
    """Only these tasks or clusters."""
    exclude_tasks: list[Text] | None = None
    """Never these tasks or clusters."""
    samples: int | None = Field(default=None, ge=1, le=MAX_SAMPLES)
    """Run up to this many times, and take the answer that most runs give."""
    temperature: Temperature | None = None
    """The sampling temperature."""
    seed: int | None = None
    """The sampling seed."""

    def to_options(self) -> Options:
        if self.answer_type and self.answer_schema is not None:
            raise SetupError("Give either answer_type or answer_schema.")
        options = self.model_dump(exclude={"question", "stream", "answer_schema"})
        answer_type = ANSWER_TYPES[self.answer_type] if self.answer_type else self.answer_schema
        return cast(Options, options | {"answer_type": answer_type})


class ApprovalRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"approved": True}]})

    approved: StrictBool
    """Whether to make the call. If not, the model is told so."""
    stream: bool = False
    """As for /v1/solve."""


class FeedbackRequest(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"correct": False, "answer": "84"}]})

    correct: StrictBool
    """Whether the run's answer was right."""
    answer: Text | None = None
    """The right answer, if it is known."""
    note: Text | None = None
    """A description of the error, for the reviewer."""


class FeedbackResponse(FeedbackRequest):
    id: str
    """The run's id."""
    time: str
    """When it was marked."""
    user: str
    """The name of the key that marked it."""


class ApprovalListing(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    """The id to decide it with."""
    run: str
    """The run's id."""
    question: str
    user: str | None
    """The name of the key that asked. It is null for a run from the command line."""
    time: str
    tool: str
    arguments: dict[str, str]


class TableResponse(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    columns: list[str]
    rows: list[list[Any]]
    """One value for each column. Dates, and numbers that a JSON float cannot represent, are strings."""


class RunResponse(BaseModel):
    """The result of a run. It has the other fields of `art solve --json` too."""

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    id: str
    """The run's id in the log."""
    status: Status
    """Either answered, or why not."""
    answer: str | None
    """Null unless the status is answered or guessed."""
    answer_source: AnswerSource | None
    """Whether a tool computed it, it is drawn from retrieved text, or it is the model's own."""
    table: TableResponse | None
    """The full result set of the query that the answer is based on."""
    assumed: list[str]
    """The numbers and ids in the program that are in neither the question nor a result."""
    definitions: list[str] = []
    """The names of the terms that were applied."""
    reused: str | None
    """The demonstration, as task:line, whose program answered without the model."""
    program: str
    """The run as a demonstration, with its earlier turns. A follow-up passes it in `history`."""
    reason: str | None
    """Why there is no answer, as a sentence."""
    steps: list[dict[str, str | None]]
    """Each step's tool, argument, result and error, and its executed_query if a term changed the query."""
    demonstrations: list[dict[str, Any]]
    """The demonstrations in the prompt, with their scores."""
    warnings: list[str]
    """Problems that may affect the answer, such as an unreadable file."""
    usage: dict[str, Any]
    """Tokens and requests."""
    pending: dict[str, Any] | None
    """The call that waits for approval: its id, tool and arguments."""


class ErrorDetails(BaseModel):
    message: str
    type: str
    code: str


class ErrorResponse(BaseModel):
    error: ErrorDetails
