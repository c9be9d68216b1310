"""NeuroSkill's WebSocket and HTTP API, as `neuro serve` gives it.

command=status: Gives the device, signal quality, scores, labels and totals. Its `sleep` counts the last 48 h
    of real sessions' live estimate.
command=sessions: Gives the newest 2,000, each also with `sid`, `name`, `kind` and `source`. They are not split
    at gaps.
command=session_metrics: Takes a range, and gives its means, as `neuro session` does.
command=compare: Takes a pair of ranges. `sleep_a` and `sleep_b` are null for a range under an hour. The job
    named in its `umap` begins when it is first polled.
command=sleep: Takes a range. Of several nights, it gives the one with the most sleep, in epochs of 30 s.
    Epochs without a stage are left out.
command=search: Takes a range and `k`. It finds moments like the range as a whole, so `query_count` is 1.
command=search_labels: Takes `query`, `k` and `mode` (`text`, `context` or `both`), and ignores `ef`. It searches
    by meaning too, once `neuro search` has downloaded its model.
command=interactive_search: Takes `query`, `k_text`, `k_eeg`, `k_labels` and `reach_minutes`. It gives the
    search graph, also as `dot`.
command=umap, umap_poll: `umap` takes a pair of ranges, and starts a map in three dimensions. `umap_poll` takes
    its `job_id`, and reports no `progress`. A point's `session` is 0 for A and 1 for B.
command=label: Takes `text`, `context` and `label_start_utc`, which must lie within the running session.
command=notify: Takes `title` and `body`.
command=say: Takes `text` and a `voice` of the speech program, where `Jasper` means the default. It replies
    before it has spoken, so a later failure shows only on the server's stderr.
command=timer: Starts four rounds of 25 and 5 minutes, which end with the server.
command=list_calibrations, get_calibration, run_calibration: The last two take an `id`. Calibration `1` has
    blocks of 60 s, and `2` of 20 s.
event=eeg, ppg: `electrode` (for PPG, `channel`), `name`, `rate`, the unfiltered `samples`, and the `timestamp`
    of the first. EEG is in µV.
event=imu: For each sample, `ax`, `ay` and `az` in g, `gx`, `gy` and `gz` in °/s, and `timestamp`. An axis that
    is absent or in an unknown unit is null.
event=scores: The newest metrics and a `timestamp`, every 5 s. A value that an artefact spoiled is null.
event=label_created: `label_id`, `text`, `created_at` and `by`, for any label on the session.
event=dropped: The `count` of events that this client was too slow to read. NeuroSkill has no such event.
field=rel_delta, rel_theta, rel_alpha, rel_beta, rel_gamma: Shares of the power in 1–50 Hz. There is no
    `rel_high_gamma`, and no count of blinks or nods.
field=signal_quality: A grade for each of `tp9`, `af7`, `af8` and `tp10`, where 1 is good, 0.5 noisy, and 0 flat
    or railed. It is null if the headset has no electrode near that place.
field=signal_quality_from: The electrode that stands for each. For `tp9` it is the first present of TP9, TP7, T9,
    T7, P9, P7 and CP5, and for `af7` of AF7, Fp1, F7, AF3, F5 and F3. The right side mirrors these.
field=channel_quality: The same grade for every channel of the headset.
field=electrode: 0 to 3 for those four places. Other channels count from 4, or from 0 if no place is filled.
field=today_vs_avg: Today against the seven days before. It may be 5 minutes old.
field=session_name: The session that is served.
field=embeddings: Counts of 2 s epochs, since no embeddings are learnt.
field=distance: 1 minus the similarity or score from `neuro search`, and not a cosine. For an edge of the kind
    `label_prox`, it is a share of the reach.
field=direction, trends: `up` or `down` if the change is clear. `flat` means unclear, not unchanged.
field=improved, declined: Only clear verdicts, and none if the comparison has `warnings`. By convention, higher is
    better for `focus` and `relaxation`, and lower for `drowsiness` and `stress`.
field=separation_score, separated: The held-out accuracy from `neuro umap`, where 0.5 is chance, and its verdict.
field=estimated_secs: The wait for a map, judged by the last one, or 30 s a map until one has been made.
"""

USUAL_PORT = 8375
