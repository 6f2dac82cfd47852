"""Every weight and threshold of retrieval."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RetrievalConfig:
    """A score is a weighted mean of embedding and TF-IDF cosine similarity. The defaults suit the default embedder."""

    tfidf_weight: float = 0.5
    """The weight of TF-IDF in a demonstration's score."""
    query_tfidf_weight: float = 0.25
    """The same among SQL demonstrations. With stored values masked, embeddings separate kinds of query better."""
    description_tfidf_weight: float = 0.4
    tool_tfidf_weight: float = 0.3
    best_score_weight: float = 0.6
    """A task's score is a weighted mean of its two best demonstrations, because one high score can be chance."""
    user_task_bonus: float = 0.1
    """Added to the score of a user's task, so that it outranks a shipped one."""
    max_length_ratio: float = 2.5
    """A shipped demonstration's score is reduced if the question is more than this many times as long as its input.

    A short demonstration makes the model shorten its reasoning on a long question.
    """

    min_shipped_task_score: float = 0.2
    """Unrelated questions score up to this value."""
    min_shipped_task_score_with_user_tools: float = 0.35
    """If the user has tools or data, the question is more likely to be about those."""
    min_user_task_score: float = 0.25
    """This includes `user_task_bonus`."""
    min_description_score: float = 0.5
    """A task whose description has this score for the instruction is selected if no task matches the question."""
    min_related_score_ratio: float = 0.85
    """Another user task is related if it reaches this fraction of the best task's score."""
    near_score: float = 0.8
    """A user's demonstration with this score shows everything that the question needs."""

    max_characters: int = 1100
    """The total length of the demonstrations picked from a large task, which are not in the cached prefix."""
    max_characters_if_near: int = 400
    min_demonstration_count: int = 2
    """This many are picked from a large task even if they exceed `max_characters`."""
    max_query_count: int = 3
    """The maximum number of SQL demonstrations picked from a large task."""
