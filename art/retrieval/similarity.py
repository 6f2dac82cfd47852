"""Scores demonstrations, task descriptions and tools by their similarity to a question."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

from art.core.data_source import SourceKind
from art.core.model import Embedder
from art.core.tool import Tool
from art.library.task import Demonstration, Task
from art.retrieval.config import RetrievalConfig
from art.retrieval.default_demonstrations import DemonstrationFilter
from art.retrieval.embedding_batcher import EmbeddingBatcher
from art.retrieval.hybrid_index import CANDIDATE_COUNT, HybridIndex
from art.retrieval.question_template import QuestionTemplate, build_templates
from art.retrieval.selection import RetrievalQuery, ScoredDemonstration, ScoredTask
from art.retrieval.tool_selection import split_identifier


class SimilarityScorer:
    """The indexes of one library snapshot. Each is built on first use, so a run that needs none loads no embedder."""

    def __init__(
        self, tasks: Mapping[str, Task], tools: Mapping[str, Tool], embedder: Embedder, config: RetrievalConfig
    ) -> None:
        self.tools = tools
        self.entries: list[tuple[Task, Demonstration]] = []
        self._entry_indexes: dict[Task, range] = {}
        for task in tasks.values():
            start = len(self.entries)
            self.entries += [(task, demonstration) for demonstration in task.demonstrations]
            self._entry_indexes[task] = range(start, len(self.entries))
        self._tasks = list(tasks.values())
        self._embedder = embedder
        self._config = config
        descriptions = [task.description for task in self._tasks]
        self._description_index = HybridIndex(embedder, descriptions, descriptions)
        tool_texts = [_describe_tool(tool) for tool in tools.values()]
        self._tool_index = HybridIndex(embedder, tool_texts, tool_texts)
        self.get_template = lru_cache(maxsize=64)(self._build_template)
        self._embed_query = lru_cache(maxsize=64)(EmbeddingBatcher(embedder))

    @cached_property
    def user_templates(self) -> dict[Demonstration, QuestionTemplate]:
        """The question templates of the user's demonstrations."""
        demonstrations = [demonstration for task, demonstration in self.entries if not task.shipped]
        templates = build_templates([demonstration.input for demonstration in demonstrations], self.tools.values())
        return dict(zip(demonstrations, templates, strict=True))

    def rank_tasks(
        self, question: str, is_eligible: DemonstrationFilter, tfidf_weight: float, only_task: Task | None = None
    ) -> list[ScoredTask]:
        """Return the tasks with their eligible demonstrations, best first. Values in `question` must be masked."""
        ranked_entries = self._input_index.rank_texts(
            question,
            self._embed_query(question),
            tfidf_weight,
            is_eligible=lambda index: is_eligible(*self.entries[index]),
            candidate_indexes=self._entry_indexes[only_task] if only_task else (),
        )
        question_length = len(question.encode())
        demonstrations_by_task: dict[Task, list[ScoredDemonstration]] = {}
        for index, score in ranked_entries:
            task, demonstration = self.entries[index]
            if task.shipped:
                score *= min(1, self._config.max_length_ratio * len(demonstration.input) / question_length)
            demonstrations_by_task.setdefault(task, []).append(ScoredDemonstration(demonstration, score))
        scored_tasks = [self._score_task(task, scored) for task, scored in demonstrations_by_task.items()]
        return sorted(scored_tasks, key=lambda scored: -scored.score)

    def rank_tools(self, question: str, tool_names: Collection[str]) -> list[tuple[str, float]]:
        """Return (name, score) pairs, best first. The scores are on the same scale as those of demonstrations."""
        all_names = list(self.tools)
        indexes = [index for index, name in enumerate(all_names) if name in tool_names]
        ranked_tools = self._tool_index.rank_texts(
            question,
            self._embed_query(question),
            self._config.tool_tfidf_weight,
            is_eligible=lambda index: all_names[index] in tool_names,
            candidate_indexes=indexes if len(tool_names) < CANDIDATE_COUNT // 2 else (),
        )
        return [(all_names[index], score) for index, score in ranked_tools]

    def match_description(self, instruction: str, tasks: Collection[Task]) -> tuple[Task, float]:
        """Return the one of `tasks` whose description is most similar to `instruction`, and its score."""
        index, score = self._description_index.rank_texts(
            instruction,
            self._embed_query(instruction),
            self._config.description_tfidf_weight,
            is_eligible=lambda index: self._tasks[index] in tasks,
        )[0]
        return self._tasks[index], score

    def _score_task(self, task: Task, demonstrations: Sequence[ScoredDemonstration]) -> ScoredTask:
        ranked = sorted(demonstrations, key=lambda scored: -scored.score)
        second_score = ranked[min(1, len(ranked) - 1)].score
        weight = self._config.best_score_weight
        bonus = 0 if task.shipped else self._config.user_task_bonus
        return ScoredTask(task, weight * ranked[0].score + (1 - weight) * second_score + bonus, ranked)

    def _build_template(self, question: str) -> QuestionTemplate:
        return build_templates([question], self.tools.values())[0]

    @cached_property
    def _input_index(self) -> HybridIndex:
        inputs = [self._get_indexed_input(task, demonstration) for task, demonstration in self.entries]
        tfidf_texts = [f"{text}\n{task.description}" for text, (task, _) in zip(inputs, self.entries, strict=True)]
        return HybridIndex(self._embedder, inputs, tfidf_texts)

    def _get_indexed_input(self, task: Task, demonstration: Demonstration) -> str:
        if task.shipped:
            return demonstration.input
        previous_questions = demonstration.questions[-2:-1]
        return " ".join([*previous_questions, self.user_templates[demonstration].masked_text])


@dataclass(frozen=True)
class QuestionScores:
    """Implements `selection.Scores` for one query."""

    scorer: SimilarityScorer
    query: RetrievalQuery
    is_eligible: DemonstrationFilter
    config: RetrievalConfig

    def list_eligible(self, task: Task, max_count: int) -> Sequence[Demonstration]:
        eligible = (demonstration for demonstration in task.demonstrations if self.is_eligible(task, demonstration))
        return list(islice(eligible, max_count))

    def rank_tasks(self, excluded_task: Task | None = None) -> Sequence[ScoredTask]:
        def is_candidate(task: Task, demonstration: Demonstration) -> bool:
            return task is not excluded_task and self.is_eligible(task, demonstration)

        if not self.scorer.entries:
            return []
        return self.scorer.rank_tasks(self._masked_question, is_candidate, self.config.tfidf_weight)

    def score_task(self, task: Task, tfidf_weight: float) -> ScoredTask:
        return self.scorer.rank_tasks(self._masked_question, self.is_eligible, tfidf_weight, only_task=task)[0]

    def get_best_tool_score(self) -> float:
        tool_names = [name for name in self.query.user_tools if not self.scorer.tools[name].reads_data]
        return self.scorer.rank_tools(self.query.question, tool_names)[0][1] if tool_names else 0

    def match_description(self, tasks: Collection[Task]) -> tuple[Task, float] | None:
        instruction = self.query.description
        return self.scorer.match_description(instruction, tasks) if instruction and tasks else None

    def is_table_query(self, demonstration: Demonstration) -> bool:
        tools = self.scorer.tools
        return any(tools[name].source_kind is SourceKind.TABLES for name in demonstration.tool_names & tools.keys())

    def get_duplicate_key(self, task: Task, demonstration: Demonstration) -> Hashable:
        if task.shipped:
            return demonstration
        return self.scorer.user_templates[demonstration].wording, demonstration.answer

    @property
    def _masked_question(self) -> str:
        return f"{self.query.previous_question} {self.scorer.get_template(self.query.question).masked_text}".strip()


def _describe_tool(tool: Tool) -> str:
    parameters = (
        f"{split_identifier(parameter.name)}: {parameter.schema.get('description', '')}"
        for parameter in tool.parameters
    )
    return " ".join([f"{split_identifier(tool.name)}.", tool.description, *parameters])
