-- Runs at every start, so each statement must be safe to repeat.
BEGIN IMMEDIATE;

CREATE TABLE IF NOT EXISTS rooms (
    id TEXT PRIMARY KEY,
    seats INTEGER NOT NULL,
    hourly_cents INTEGER NOT NULL,
    equipment TEXT NOT NULL,
    restricted INTEGER NOT NULL
);

CREATE TABLE IF NOT EXISTS courses (
    slug TEXT PRIMARY KEY,
    title TEXT NOT NULL,
    students INTEGER NOT NULL,
    equipment TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS inductions (
    room_id TEXT NOT NULL REFERENCES rooms,
    course TEXT NOT NULL REFERENCES courses,
    PRIMARY KEY (room_id, course)
);

CREATE TABLE IF NOT EXISTS bookings (
    id INTEGER PRIMARY KEY,
    room_id TEXT NOT NULL REFERENCES rooms,
    course TEXT NOT NULL REFERENCES courses,
    day TEXT NOT NULL,
    starts INTEGER NOT NULL,
    ends INTEGER NOT NULL,
    weeks INTEGER NOT NULL,
    weeks_used INTEGER NOT NULL DEFAULT 0,
    cancelled INTEGER NOT NULL DEFAULT 0
);

INSERT OR IGNORE INTO rooms VALUES
    ('PP-101', 16, 1200, 'whiteboard', 0),
    ('PP-102', 30, 1800, 'whiteboard projector', 0),
    ('PP-201', 24, 2400, 'whiteboard projector computers', 0),
    ('LAB-1', 28, 4200, 'whiteboard projector sink fume-hood microscopes', 1);

INSERT OR IGNORE INTO courses VALUES
    ('csharp', 'Programming in C#', 22, 'computers projector'),
    ('python', 'Programming in Python', 24, 'computers projector'),
    ('sql', 'Databases', 18, 'computers'),
    ('history', 'Modern History', 20, 'projector'),
    ('pottery', 'Pottery', 12, 'sink'),
    ('chemistry', 'Organic Chemistry', 26, 'sink fume-hood'),
    ('biology', 'Cell Biology', 21, 'sink microscopes');

INSERT OR IGNORE INTO inductions VALUES ('LAB-1', 'chemistry'), ('LAB-1', 'biology');

INSERT OR IGNORE INTO bookings VALUES
    (1, 'PP-201', 'csharp', 'mon', 540, 660, 12, 5, 0),
    (2, 'PP-201', 'csharp', 'thu', 840, 900, 6, 0, 0),
    (3, 'PP-201', 'python', 'tue', 540, 720, 12, 5, 0),
    (4, 'PP-201', 'sql', 'wed', 780, 900, 8, 0, 0),
    (5, 'PP-102', 'history', 'mon', 600, 720, 12, 5, 0),
    (6, 'PP-101', 'pottery', 'fri', 1020, 1140, 4, 4, 0),
    (7, 'LAB-1', 'chemistry', 'wed', 540, 720, 12, 5, 0),
    (8, 'LAB-1', 'pottery', 'fri', 1020, 1140, 8, 1, 0);

COMMIT;
