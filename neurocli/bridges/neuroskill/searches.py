"""The replies to `search_labels`, `search` and `interactive_search`."""

import time
from collections import Counter
from statistics import fmean, pstdev

from neurocli.api import search as searching
from neurocli.bridges.neuroskill import vocabulary as words
from neurocli.bridges.neuroskill.request import Reply, Request
from neurocli.bridges.neuroskill.scope import Scope
from neurocli.errors import NeuroError
from neurocli.history.search import model
from neurocli.history.search.hits import Hit
from neurocli.records.codec import encode
from neurocli.views.search import dot

_MOST_HITS, _MOST_BRANCHES, _MOST_REACH_MINUTES = 100, 20, 24 * 60
_MODEL_SECONDS = 4.0  # a client may give up after ten
_EDGES = {"matches": "text_sim", "resembles": "eeg_bridge", "labelled": "label_prox", "near": "label_prox"}


def _has_model() -> bool:
    """A client's question never starts a download."""
    try:
        model.encoder(time.monotonic() + _MODEL_SECONDS)
    except NeuroError:
        return False
    return True


def search_labels(scope: Scope, request: Request) -> Reply:
    query, k, field = request.text("query"), request.count("k", 10, _MOST_HITS), request.text("mode", "text")
    if field not in searching.FIELDS:
        raise request.bad("mode", "text, context or both")
    mode, name = ("auto", model.REPOSITORY) if _has_model() else ("words", "words only")
    hits = searching.search_labels(query, k, mode, scope.subject, field=field, within=_MODEL_SECONDS)
    results = [_label(hit) | {"embedding_model": name} for hit in hits]
    return {"query": query, "mode": field, "model": name, "k": k, "count": len(results), "results": results}


def _label(hit: Hit) -> Reply:
    context = hit.get("context") or ""
    return {
        "label_id": hit["id"],
        "text": hit["text"],
        "context": context if isinstance(context, str) else encode(context).decode().strip(),
        "similarity": hit["score"],
        "distance": round(1 - hit["score"], 4),
        "eeg_start": int(hit["from"]),
        "eeg_end": int(hit["to"]),
        "created_at": int(hit["time"]),
        "eeg_metrics": words.renamed(hit["metrics"]),
    }


def search(scope: Scope, request: Request) -> Reply:
    """The range as a whole is the one query."""
    (start, end), k = request.range(), request.count("k", 5, _MOST_HITS)
    hits = searching.like(scope.reference(start, end), k, scope.subject)
    neighbours = [_neighbour(hit) for hit in hits]
    return {
        "result": {
            "query_count": 1,
            "searched_days": sorted({words.day_of(session["start"]) for session in scope.listed()}),
            "results": [{"timestamp_unix": int(start), "neighbors": neighbours}],
            "analysis": _analysis(neighbours) if neighbours else {},
        }
    }


def _unlikeness(distance: float) -> float:
    """Clients show 1 − distance as the similarity, so this makes that the one of `neuro search`."""
    return round(1 - 10**-distance, 4)


def _neighbour(hit: Hit) -> Reply:
    return {
        "distance": _unlikeness(hit["distance"]),
        "timestamp_unix": int(hit["time"]),
        "date": words.day_of(hit["time"]),
        "device_name": hit["source"],
        "labels": [{"id": label["id"], "text": label["text"]} for label in hit["labels"]],
        "metrics": words.renamed(hit["metrics"]),
    }


def _analysis(neighbours: list[Reply]) -> Reply:
    distances, times = ([own[key] for own in neighbours] for key in ("distance", "timestamp_unix"))
    metrics = [own["metrics"] for own in neighbours]
    spread = {
        "min": min(distances),
        "mean": fmean(distances),
        "max": max(distances),
        "stddev": pstdev(distances),
    }
    return {
        "distance_stats": {name: round(value, 4) for name, value in spread.items()},
        "neighbor_metrics": {
            key: fmean(own[key] for own in metrics if key in own) for key in sorted(set().union(*metrics))
        },
        "time_span_hours": (max(times) - min(times)) / 3600,
        "temporal_distribution": Counter(str(time.gmtime(t).tm_hour) for t in times),
        "top_days": Counter(own["date"] for own in neighbours).most_common(5),
    }


def interactive_search(scope: Scope, request: Request) -> Reply:
    query, k = request.text("query"), request.count("k_text", 5, _MOST_BRANCHES)
    k_moments, k_labels = (
        request.count("k_eeg", 5, _MOST_BRANCHES),
        request.count("k_labels", 3, _MOST_BRANCHES),
    )
    reach = 60.0 * request.count("reach_minutes", 10, _MOST_REACH_MINUTES)
    mode = "auto" if _has_model() else "words"
    graph = searching.graph(
        query, k, mode, scope.subject, k_moments=k_moments, k_labels=k_labels, reach=reach
    )
    edges = [_edge(record, reach) for record in graph if record["type"] == "edge"]
    ways_in = {edge["to_id"]: edge for edge in reversed(edges)}  # the first that reached it
    nodes = [_node(record, ways_in.get(record["id"])) for record in graph if record["type"] == "node"]
    return {"query": query, "nodes": nodes, "edges": edges, "dot": dot(graph).strip()}


def _edge(edge: Hit, reach: float) -> Reply:
    kind, distance = _EDGES[edge["kind"]], edge["distance"]
    if kind != "text_sim":
        distance = round(distance / reach, 4) if kind == "label_prox" else _unlikeness(distance)
    return {"from_id": edge["from"], "to_id": edge["to"], "kind": kind, "distance": distance}


def _node(node: Hit, way_in: Reply | None) -> Reply:
    if not way_in:
        return {key: node[key] for key in ("id", "kind", "text", "distance")}
    kind = {"text_sim": "text_label", "eeg_bridge": "eeg_point", "label_prox": "found_label"}[way_in["kind"]]
    return {
        "id": node["id"],
        "kind": kind,
        "text": node.get("text"),
        "distance": way_in["distance"],
        "timestamp_unix": int(node["time"]),
        "parent_id": way_in["from_id"],
        "eeg_metrics": words.renamed(node["metrics"]) if kind == "text_label" else None,
    }
