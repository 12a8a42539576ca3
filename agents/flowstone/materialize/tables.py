"""The tables: for each, the event types that it stores and the SQL of its view.

In the SQL, `{page}` stands for the events of that type without duplicates, and `{every_page}` for all
that arrived. Either has a column per field, and `happened_at`, which is `at` as a UTC timestamp. Of a
type with a `derivation` field, either holds only the derivation that is shown.

A view must let a filter on crawl_id through: join, group and partition by it.
"""

from dataclasses import dataclass

from flowstone.events.base import Event
from flowstone.events.derived import (
    Archive,
    Change,
    Chunk,
    Digest,
    Document,
    Doubt,
    Extraction,
    Links,
    Output,
    Record,
    Removal,
    Repair,
    RuleUsed,
    Structured,
)
from flowstone.events.facts import (
    Asset,
    CrawlDeleted,
    CrawlFetched,
    CrawlFinished,
    CrawlPaused,
    CrawlReplayed,
    CrawlStarted,
    Failure,
    Page,
    Redirect,
)
from flowstone.events.memory import Alert, Lesson, Observation

# The stages whose failure is the outcome of a URL, as a capture or a redirect is.
VISIT_STAGES = ("fetch", "render")


@dataclass(frozen=True)
class Table:
    name: str
    events: tuple[type[Event], ...]
    sql: str


TABLES = (
    Table(
        "crawls",
        (CrawlStarted, CrawlPaused, CrawlFetched, CrawlFinished, CrawlReplayed, CrawlDeleted),
        # A resume may repeat the id of the first start, so starts and pauses keep their duplicates.
        # Phase comes before time because the later phases are stamped by other machines' clocks.
        """
        SELECT crawl_id, urls[1] AS url, newest.state, started_at, newest.finished_at, newest.archive_path,
               newest.reason, urls, options, newest.verdict
        FROM (
            SELECT crawl_id,
                   min(happened_at) FILTER (state = 'running') AS started_at,
                   first(urls ORDER BY phase, happened_at, urls) FILTER (urls IS NOT NULL) AS urls,
                   last(options ORDER BY "round", phase, happened_at, options)
                       FILTER (options IS NOT NULL) AS options,
                   last(struct_pack(state, finished_at, archive_path, reason, verdict)
                        ORDER BY "round", phase, happened_at, state, id) AS newest
            FROM (
                SELECT crawl_id, id, happened_at, "round", 0 AS phase, 'running' AS state, urls, options
                FROM {every_crawl_started}
                UNION ALL BY NAME
                SELECT crawl_id, id, happened_at, "round", 0 AS phase, 'paused' AS state, reason
                FROM {every_crawl_paused}
                UNION ALL BY NAME
                SELECT crawl_id, id, happened_at, "round", 1 AS phase, 'packing' AS state, urls, options
                FROM {crawl_fetched}
                UNION ALL BY NAME
                SELECT crawl_id, id, happened_at, "round", 2 AS phase, state, happened_at AS finished_at,
                       archive_path, reason, verdict
                FROM {crawl_finished} WHERE replay IS NULL
            )
            GROUP BY crawl_id
        )
        """,
    ),
    Table(
        "pages",
        (Page,),
        """
        SELECT crawl_id, url, referrer, status, title, rendered_sha256 IS NOT NULL AS rendered, sha256,
               happened_at AS fetched_at, depth, media_type, charset, bytes, rendered_sha256, headers,
               tier, "static", lessons, unrendered, patch_sha256, coalesce(unrendered, damage) AS damage
        FROM {page}
        """,
    ),
    Table(
        "assets",
        (Asset,),
        """
        SELECT crawl_id, url, media_type, bytes, sha256, referrer, status, happened_at AS fetched_at,
               depth, charset, "use", headers, tier, lessons
        FROM {asset}
        """,
    ),
    Table(
        "links",
        (Links,),
        """
        SELECT DISTINCT crawl_id, source, target
        FROM (SELECT crawl_id, source, unnest(targets) AS target FROM {links})
        """,
    ),
    Table(
        "failures",
        (Failure,),
        f"""
        SELECT crawl_id, url, stage, reason, status, referrer, "use", curable, happened_at AS failed_at
        FROM {{failure}}
        LEFT JOIN (
            SELECT crawl_id, url, max("round") AS captured_in
            FROM (
                SELECT crawl_id, url, "round" FROM {{every_page}}
                UNION ALL SELECT crawl_id, url, "round" FROM {{every_asset}}
            )
            GROUP BY crawl_id, url
        ) USING (crawl_id, url)
        WHERE captured_in IS NULL OR (stage NOT IN {VISIT_STAGES} AND "round" >= captured_in)
        """,
    ),
    Table(
        "redirects",
        (Redirect,),
        "SELECT crawl_id, url, status, target, happened_at AS fetched_at FROM {redirect}",
    ),
    Table(
        "documents",
        (Document,),
        """
        SELECT crawl_id, url, kind, media_type, sha256, bytes, title, language, description, icons, removed,
               derivation, noindex, coalesce(unrendered, damage) AS damage, download_name
        FROM {document}
        """,
    ),
    Table(
        "records",
        (Record,),
        # Of the rows that share a key, one that needed no healing is shown.
        """
        SELECT crawl_id, url, rule, data, healed, confidence, site, "key", position,
               happened_at AS captured_at, derivation
        FROM {record}
        QUALIFY row_number() OVER (
            PARTITION BY crawl_id, site, rule, coalesce('key ' || "key", id) ORDER BY healed, url, position
        ) = 1
        """,
    ),
    Table(
        "relations",
        (Record,),
        """
        SELECT DISTINCT crawl_id, named[1] AS entity, named[2] AS "value", url, rule, site
        FROM (
            SELECT crawl_id, url, rule, site, unnest(CAST(entities AS VARCHAR[][])) AS named FROM {record}
        )
        """,
    ),
    Table(
        "digests",
        (Digest,),
        """
        SELECT crawl_id, url, string_agg(markdown, '' ORDER BY part) AS markdown,
               sum(tokens_before)::BIGINT AS tokens_before, sum(tokens_after)::BIGINT AS tokens_after,
               kind, title, sha256, content_sha256, derivation,
               author, TRY_CAST("date" AS DATE) AS "date", "language"
        FROM {digest}
        GROUP BY crawl_id, url, kind, title, sha256, content_sha256, derivation, parts,
                 author, "date", "language"
        HAVING count(*) = parts
        """,
    ),
    Table(
        "changes",
        (Change,),
        """
        SELECT crawl_id, kind, change, url, site, rule, "key", fields, "old", "new", healed, previous,
               happened_at AS changed_at
        FROM {change}
        """,
    ),
    Table("outputs", (Output,), "SELECT crawl_id, url, stage, position, data, derivation FROM {output}"),
    Table(
        "chunks",
        (Chunk,),
        """
        SELECT crawl_id, url, chunk_id, position, title, headings, anchor, markdown, tokens, content_sha256,
               author, TRY_CAST("date" AS DATE) AS "date", "language", derivation
        FROM {chunk}
        """,
    ),
    Table(
        "extractions",
        (Extraction,),
        """
        SELECT crawl_id, url, site, rule, "rows", tally, problems, repairs, lost, lesson, derivation
        FROM {extraction}
        """,
    ),
    Table(
        "structured",
        (Structured,),
        """
        SELECT crawl_id, url, format, kind AS "type", name, price, currency, data, position, derivation
        FROM {structured}
        """,
    ),
    Table("doubts", (Doubt,), "SELECT crawl_id, url, site, rule, derivation FROM {doubt}"),
    Table(
        "repairs",
        (Repair,),
        """
        SELECT crawl_id, site, rule, pages, selectors, confidence, evidence, lost, samples, applied,
               derivation
        FROM {repair}
        """,
    ),
    Table(
        "observations",
        (Observation,),
        """
        SELECT crawl_id, room, site, subject, outcome, "value", lesson, "count", url,
               happened_at AS observed_at
        FROM {observation}
        """,
    ),
    Table(
        "memories",
        (Lesson,),
        """
        SELECT lesson_id AS id, room, site, score, subject, "value", state, origin, uses, failures, "count",
               replaces, tags, url, make_timestamp(CAST(created * 1e6 AS BIGINT)) AS created_at,
               make_timestamp(CAST(updated * 1e6 AS BIGINT)) AS updated_at,
               make_timestamp(CAST(retry * 1e6 AS BIGINT)) AS retry_at,
               make_timestamp(CAST(expires * 1e6 AS BIGINT)) AS expires_at
        FROM (
            FROM {every_lesson} WHERE state != 'replaced'
            QUALIFY row_number() OVER (PARTITION BY room, site, subject ORDER BY revision DESC, id) = 1
        )
        WHERE state != 'forgotten'
        """,
    ),
    Table(
        "lessons",
        (Lesson,),
        """
        SELECT crawl_id, lesson_id AS id, room, site, subject, "value", state, origin, score, uses, replaces,
               cause, revision, happened_at AS changed_at
        FROM {lesson}
        """,
    ),
    Table(
        "alerts",
        (Alert,),
        """
        SELECT crawl_id, lesson_id AS lesson, room, site, subject, failures, url, happened_at AS raised_at
        FROM {alert}
        """,
    ),
    Table("removals", (Removal,), "SELECT DISTINCT crawl_id, url, previous FROM {removal}"),
    Table("rules", (RuleUsed,), "SELECT crawl_id, name, definition, derivation FROM {rule}"),
    Table(
        "archives",
        (Archive,),
        """
        SELECT crawl_id, url, path, sha256, bytes, entries, happened_at AS created_at, derivation
        FROM {archive}
        """,
    ),
)

STORED = frozenset(kind for table in TABLES for kind in table.events)
# What a crawl taught belongs to its site, and `memory forget` is the way to remove it.
OUTLIVE_A_CRAWL: frozenset[type[Event]] = frozenset({CrawlDeleted, Observation, Lesson, Alert})
