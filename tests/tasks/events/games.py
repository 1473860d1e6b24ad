"""Generated games in SoccerNet's layout."""

import json

import numpy as np

from filmgate.sources.soccernet import CLASSES

ACTIONS = ("Goal", "Foul", "Corner")
CAMERAS = ("Main", "Close-up")


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


def annotation(half, position, label, **others):
    clock = f"{half} - {position // 60_000 % 100:02}:{position // 1000 % 60:02}"
    return {"gameTime": clock, "label": label, "position": str(position), **others}


def write_game(folder, seed, frames=(240, 203), cameras=True):
    """Each action lights one feature for a moment, and a close-up another for as long as it lasts."""
    rng, actions, shots = np.random.default_rng(seed), [], []
    folder.mkdir(parents=True)
    for half, length in enumerate(frames, 1):
        features = rng.normal(0, 0.3, (length, 6)).astype(np.float32)
        for frame in np.arange(10, length - 20, 25) + rng.integers(10):
            features[frame, kind := rng.integers(len(ACTIONS))] += 3
            actions.append(annotation(half, int(frame * 500 + rng.integers(500)), ACTIONS[kind]))
        for start in range(0, length, 30):
            features[start : start + 30, 5] += 2 * (camera := rng.integers(2))
            shots.append(annotation(half, (start + 30) * 500, CAMERAS[camera]))
        np.save(folder / f"{half}_small.npy", features)
    write_json(folder / "Labels-v2.json", {"annotations": actions})
    if cameras:
        write_json(folder / "Labels-cameras.json", {"annotations": shots})


def write_scored_games(folder, seed):
    """Labels and predictions with ties, collisions, late times, unknown labels and classes that never happen."""
    rng = np.random.default_rng(seed)
    span, names = int(rng.choice([200_000, 3_000_000, 8_000_000])), [*CLASSES[: rng.integers(3, 18)], "Wave"]
    for game in range(rng.integers(1, 4)):
        labels, predictions = [], []
        for _ in range(rng.integers(150)):
            half, position, label = int(rng.integers(1, 3)), int(rng.integers(span)), names[rng.integers(len(names))]
            labels.append(annotation(half, position, label, visibility=["visible", "not shown"][rng.integers(2)]))
            if rng.random() < 0.1:
                del labels[-1]["position"]
            elif rng.random() < 0.1:
                labels[-1]["gameTime"] = f"{half} - 00:00"
            for _ in range(rng.integers(4)):
                guess = position + int(rng.normal() * rng.choice([400, 3000, 20_000]))
                confidence = rng.choice([rng.random(), rng.random(), round(rng.random(), 1), 100 / 199, 0, 1.5, -0.2])
                predictions.append(annotation(half, guess, label, confidence=str(confidence)) | {"half": str(half)})
        write_json(folder / f"truth/league/season/game {game}/Labels-v2.json", {"annotations": labels})
        write_json(folder / f"found/league/season/game {game}/results_spotting.json", {"predictions": predictions})
