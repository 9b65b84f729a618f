CREATE TRIGGER activity_on_insert AFTER INSERT ON change_runs BEGIN
    INSERT INTO activity_days VALUES (NEW.repo_key, NEW.created_at / 86400000, 0, 0, 0, 0) ON CONFLICT DO NOTHING;
    UPDATE activity_days
    SET runs = runs + 1, reached = reached + (NEW.attainment = 'reached'), missed = missed + (NEW.attainment = 'missed'),
        cost_micros = cost_micros + min(NEW.cost_micros, 1 << 40)
    WHERE repo_key = NEW.repo_key AND day = NEW.created_at / 86400000;
    INSERT INTO run_words SELECT DISTINCT substr(value, 1, 4), NEW.repo_key, NEW.created_at, NEW.id
    FROM json_each('["' || replace(trim(NEW.words), ' ', '","') || '"]');
END;

CREATE TRIGGER activity_on_update AFTER UPDATE OF attainment, cost_micros ON change_runs
WHEN NEW.attainment <> OLD.attainment OR NEW.cost_micros <> OLD.cost_micros BEGIN
    UPDATE activity_days
    SET reached = reached + (NEW.attainment = 'reached') - (OLD.attainment = 'reached'),
        missed = missed + (NEW.attainment = 'missed') - (OLD.attainment = 'missed'),
        cost_micros = cost_micros + min(NEW.cost_micros, 1 << 40) - min(OLD.cost_micros, 1 << 40)
    WHERE repo_key = NEW.repo_key AND day = NEW.created_at / 86400000;
END;

CREATE TRIGGER activity_on_words AFTER UPDATE OF words ON change_runs WHEN OLD.words IS NULL BEGIN
    INSERT INTO run_words SELECT DISTINCT substr(value, 1, 4), NEW.repo_key, NEW.created_at, NEW.id
    FROM json_each('["' || replace(trim(NEW.words), ' ', '","') || '"]');
END;

CREATE TRIGGER activity_on_delete AFTER DELETE ON change_runs BEGIN
    UPDATE activity_days
    SET runs = runs - 1, reached = reached - (OLD.attainment = 'reached'), missed = missed - (OLD.attainment = 'missed'),
        cost_micros = cost_micros - min(OLD.cost_micros, 1 << 40)
    WHERE repo_key = OLD.repo_key AND day = OLD.created_at / 86400000;
    DELETE FROM run_words
    WHERE stem IN (SELECT substr(value, 1, 4) FROM json_each('["' || replace(trim(OLD.words), ' ', '","') || '"]'))
        AND repo_key = OLD.repo_key AND created_at = OLD.created_at AND id = OLD.id;
END;
