"""Puts every copy of every video on a side: the one that the ledger has for it, or else the one that its hash draws."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array

from filmgate.components.preprocess.near_copies import near_copies
from filmgate.components.preprocess.sides import RATED, TEST, TRAIN, VALIDATE, assign_splits, choose_shares
from filmgate.config import SPLITS, DataConfig
from filmgate.data.sketch import SKETCH_WIDTH
from filmgate.data.video import id_hash
from filmgate.registry.documents import Shares
from filmgate.registry.ledger import NO_SIDE, Ledger

FEW_GROUPS = 200
"""With no more groups than this, a new project's are dealt out one by one, since chance may leave a split too few."""
TEST_GROUPS = 6
"""What the gate's exact test needs to show a gain, with one group to spare."""


@dataclass(frozen=True)
class Placing:
    """Arrays with an item for each copy."""

    splits: np.ndarray
    ranks: np.ndarray
    """Of a video's copies, the one with the highest is kept."""
    groups: np.ndarray
    """The hash of its group, or its own."""
    is_moved: np.ndarray
    """Whether it is in another split than its file's role or its hash asked for, to be with its group or its copies."""
    near_copies: int
    shares: Shares
    ledger: Ledger
    """What these videos add to the project's."""


def place(
    copies: pa.Table,
    group_names: pa.Array | None,
    is_used: np.ndarray,
    data: DataConfig,
    recorded: Shares | None,
    ledger: Ledger,
) -> Placing:
    """Copies, near copies and groups stay together: in test before validate before train, unless the ledger has them.

    `is_used` says which copies a run will read.
    """
    hashes = copies["hash"].to_numpy()
    roles = copies["role"].to_numpy()
    _, firsts, video_of = np.unique(hashes, return_index=True, return_inverse=True)
    groups = hashes if group_names is None else _group_hashes(group_names, hashes, video_of)
    may_be_held_out = np.isin(roles, (TRAIN, RATED))
    shares = choose_shares(groups[firsts][(may_be_held_out & is_used)[firsts]], data, recorded)
    asked = assign_splits(groups, roles, data, shares)

    sketched, sketches = _sketches(copies, firsts)
    twins, twins_side = _near_copies(hashes, sketched, sketches, ledger)
    family = _families(groups, twins)
    if group_names is not None and not len(ledger.keys):
        asked = _dealt(asked, largest(groups, family), may_be_held_out & is_used, copies["labels"], data, shares)
    ranks = asked + np.int8(len(SPLITS)) * (roles == RATED)
    drawn = (largest(ranks, family) % len(SPLITS)).astype(np.int8)

    id_hashes = _id_hashes(copies)
    keys = [hashes, *(key for key in (groups, id_hashes) if not np.array_equal(key, hashes))]
    sides = np.min([twins_side, *(ledger.sides_of(key) for key in keys)], axis=0)
    had = -largest(-sides, family)
    # A video that the user has moved to files of a held-out split stays there, and the gate leaves it out if it must.
    is_moved_by_user = largest(~may_be_held_out & (ledger.sides_of(hashes) != NO_SIDE), family)
    has_own_files = ((had == VALIDATE) & bool(data.validation)) | ((had == TEST) & bool(data.test))
    follows_ledger = (had != NO_SIDE) & ~is_moved_by_user & ~(has_own_files & (roles != RATED))
    splits = np.where(largest(follows_ledger, family), had, drawn).astype(np.int8)

    if group_names is not None and _drains_a_split(
        ledger.sides_of(hashes)[may_be_held_out], splits[may_be_held_out], data
    ):
        dealt_again = place(copies, group_names, is_used, data, recorded, ledger.without_sides())
        return replace(dealt_again, ledger=replace(dealt_again.ledger, starts_over=True))

    aliases = np.stack([id_hashes, hashes], axis=1)[id_hashes != hashes]
    own = Ledger(np.concatenate(keys), np.tile(splits, len(keys)), hashes[sketched], sketches, aliases)
    is_moved = (splits != asked) & ~(follows_ledger & may_be_held_out)
    return Placing(splits, ranks, groups, is_moved, len(np.unique(twins[0])), shares, Ledger().with_added(own))


def _drains_a_split(before: np.ndarray, after: np.ndarray, data: DataConfig) -> bool:
    """Whether test loses most of its videos, or validate all, as when groups cut across the sides of earlier runs."""
    was_tested = before == TEST
    if not data.test and np.sum(after[was_tested] == TEST) < np.sum(was_tested) / 2:
        return True
    return not data.validation and VALIDATE in before and VALIDATE not in after


def largest(values: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """For each row, the largest value among the rows with the same number in `sets`."""
    best = np.zeros(len(values), values.dtype)
    best[sets] = values
    np.maximum.at(best, sets, values)
    return best[sets]


def _group_hashes(names: pa.Array, hashes: np.ndarray, video_of: np.ndarray) -> np.ndarray:
    """A video with no group in any of its copies is a group of its own."""
    encoded = names.dictionary_encode()
    of_name = [id_hash(f"group:{name}") if name else 0 for name in encoded.dictionary.to_pylist()]
    stated = largest(np.array(of_name, np.uint64)[encoded.indices.to_numpy()], video_of)
    return np.where(stated > 0, stated, hashes)


def _id_hashes(copies: pa.Table) -> np.ndarray:
    """Where a video's own hash is of its content, that of its id is a second key. Otherwise the two are one."""
    hashes = copies["hash"].to_numpy().copy()
    rows = np.flatnonzero(copies["by_content"].to_numpy())
    hashes[rows] = [id_hash(video_id) for video_id in copies["id"].take(rows).to_pylist()]
    return hashes


def _sketches(copies: pa.Table, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row of each distinct video that has a sketch, and the sketches [videos, SKETCH_WIDTH]."""
    rows = firsts[pc.is_valid(copies["sketch"]).to_numpy()[firsts]]
    values = pc.list_flatten(copies["sketch"].take(rows)).to_numpy()
    return rows, values.reshape(-1, SKETCH_WIDTH)


def _near_copies(
    hashes: np.ndarray, rows: np.ndarray, sketches: np.ndarray, ledger: Ledger
) -> tuple[np.ndarray, np.ndarray]:
    """The [2, pairs] rows that are near copies; and for each row, the side of any near copy that is gone."""
    is_gone = ~np.isin(ledger.sketched, hashes)
    # An archive's videos get their sides before they are encoded.
    is_new = (ledger.sides_of(hashes[rows]) == NO_SIDE) | ~np.isin(hashes[rows], ledger.sketched)
    firsts, seconds = near_copies(np.concatenate([sketches, ledger.sketches[is_gone]]), np.flatnonzero(is_new))
    is_here = seconds < len(rows)
    sides = np.full(len(hashes), NO_SIDE, np.int8)
    gone_hashes = ledger.sketched[is_gone][seconds[~is_here] - len(rows)]
    np.minimum.at(sides, rows[firsts[~is_here]], ledger.sides_of(gone_hashes))
    return np.stack([rows[firsts[is_here]], rows[seconds[is_here]]]), sides


def _families(groups: np.ndarray, twins: np.ndarray) -> np.ndarray:
    """For each row, a number that it shares with the rest of its group, and with any group that has a near copy."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    if not twins.size:
        return group_of
    from scipy.sparse.csgraph import connected_components  # it imports much of SciPy, and few projects come here

    links = coo_array((np.ones(twins.shape[1]), tuple(group_of[twins])), shape=(len(distinct), len(distinct)))
    return connected_components(links, directed=False)[1][group_of]


def _dealt(
    asked: np.ndarray,
    groups: np.ndarray,
    is_free: np.ndarray,
    labels: pa.ChunkedArray,
    data: DataConfig,
    shares: Shares,
) -> np.ndarray:
    """The splits of a new project with few groups. Test takes the lowest hashes and validate the highest, as ever.

    Each takes its share of them, or more if that is not enough. It passes over one that alone has some class.
    """
    distinct = np.unique(groups[is_free]).tolist()
    if len(distinct) > FEW_GROUPS:
        return asked
    owners = pc.list_parent_indices(labels).to_numpy()
    classes = pc.list_flatten(labels).to_numpy()
    splits = np.where(is_free, TRAIN, asked).astype(np.int8)

    def hold_out(split: int, candidates: list[int], fewest: int, share: float) -> None:
        drawn = len(np.unique(groups[is_free & (asked == split)]))
        wanted = max(fewest, min(drawn, math.ceil(share * len(distinct))))
        for group in candidates:
            members = is_free & (groups == group) & (splits == TRAIN)
            others = (splits == TRAIN) & ~members
            is_spare = others.any() and np.isin(classes[members[owners]], classes[others[owners]]).all()
            if wanted and members.any() and is_spare:
                splits[members] = split
                wanted -= 1

    if not data.validation:
        hold_out(VALIDATE, distinct[::-1], 1, shares.validate_fraction)
    if not data.test:
        fewest = min(TEST_GROUPS, len(distinct) // 2) if data.test_fraction is None else 1
        hold_out(TEST, distinct, fewest, shares.test_fraction)
    stays_empty = any((asked == split).any() and not (splits == split).any() for split in (VALIDATE, TEST))
    return asked if stays_empty else splits
