-- Format 1 of a station's record. Times are local, with their offset; `epoch` is milliseconds since 1970.

CREATE TABLE station (task TEXT NOT NULL);

CREATE TABLE results (
    id INTEGER PRIMARY KEY,
    epoch INTEGER NOT NULL,
    time TEXT NOT NULL,
    model TEXT NOT NULL,
    part TEXT NOT NULL,
    lot TEXT NOT NULL,
    verdict TEXT NOT NULL,
    score REAL,
    reason TEXT NOT NULL,
    label TEXT NOT NULL,
    part_verdict TEXT NOT NULL,
    part_reason TEXT NOT NULL
);
-- Each also holds the filters that may be combined with it, so that a search reads only the rows that it returns.
CREATE INDEX results_by_part ON results (part, epoch, lot, verdict);
CREATE INDEX results_by_lot ON results (lot, epoch, verdict);
CREATE INDEX results_by_verdict ON results (verdict, epoch);
CREATE INDEX results_by_time ON results (epoch);

CREATE TABLE images (
    id INTEGER PRIMARY KEY,
    result INTEGER NOT NULL REFERENCES results,
    name TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    width INTEGER,
    height INTEGER,
    verdict TEXT NOT NULL,
    score REAL,
    reason TEXT NOT NULL,
    label TEXT NOT NULL,
    defects TEXT NOT NULL  -- JSON
);
CREATE INDEX images_by_result ON images (result);

CREATE TABLE reviews (
    id INTEGER PRIMARY KEY,
    image INTEGER NOT NULL REFERENCES images,
    time TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    decision TEXT NOT NULL,
    label TEXT,
    boxes TEXT NOT NULL  -- JSON
);
CREATE INDEX reviews_by_image ON reviews (image);

CREATE TABLE undoings (review INTEGER PRIMARY KEY REFERENCES reviews, time TEXT NOT NULL, reviewer TEXT NOT NULL);

CREATE VIEW standing_reviews AS
SELECT * FROM reviews AS standing WHERE id = (
    SELECT max(id) FROM reviews
    WHERE image = standing.image AND NOT EXISTS (SELECT 1 FROM undoings WHERE review = reviews.id)
);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    kind TEXT NOT NULL,
    message TEXT NOT NULL,
    details TEXT NOT NULL  -- JSON
);

-- The tables above only grow. The two below say what is there now.

CREATE TABLE pictures (
    image INTEGER PRIMARY KEY REFERENCES images,
    file TEXT NOT NULL,  -- below the station's folder
    bytes INTEGER NOT NULL,
    urgency INTEGER,  -- its place in the queue for review, lowest first; NULL once a review stands
    reviewed INTEGER NOT NULL DEFAULT 0,  -- ever: then it is never deleted
    heat BLOB  -- a grey PNG
);
CREATE INDEX pictures_to_review ON pictures (urgency) WHERE urgency IS NOT NULL;
CREATE INDEX pictures_by_age ON pictures (reviewed, image, bytes);

CREATE TABLE watched (place TEXT PRIMARY KEY, sha256 TEXT NOT NULL) WITHOUT ROWID;
