-- These find their tables wherever they were made, whatever path the session has, as in a restore from a dump.

CREATE FUNCTION count_run(run change_runs, times INT) RETURNS void LANGUAGE sql SET search_path FROM CURRENT AS $$
    INSERT INTO activity_days AS days
    VALUES (run.repo_key, run.created_at / 86400000, times, times * (run.attainment = 'reached')::INT,
        times * (run.attainment = 'missed')::INT, times * least(run.cost_micros, 1099511627776))
    ON CONFLICT (repo_key, day) DO UPDATE
    SET runs = days.runs + excluded.runs, reached = days.reached + excluded.reached,
        missed = days.missed + excluded.missed, cost_micros = days.cost_micros + excluded.cost_micros
$$;

CREATE FUNCTION keep_activity() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    IF (OLD.attainment, OLD.cost_micros) IS DISTINCT FROM (NEW.attainment, NEW.cost_micros) THEN
        IF TG_OP <> 'INSERT' THEN PERFORM count_run(OLD, -1); END IF;
        IF TG_OP <> 'DELETE' THEN PERFORM count_run(NEW, 1); END IF;
    END IF;
    IF TG_OP = 'DELETE' THEN
        DELETE FROM run_words
        WHERE stem = ANY (ARRAY(SELECT substr(word, 1, 4) FROM unnest(string_to_array(trim(OLD.words), ' ')) AS word))
            AND repo_key = OLD.repo_key AND created_at = OLD.created_at AND id = OLD.id;
    ELSIF OLD.words IS NULL THEN
        INSERT INTO run_words SELECT DISTINCT substr(word, 1, 4), NEW.repo_key, NEW.created_at, NEW.id
        FROM unnest(string_to_array(trim(NEW.words), ' ')) AS word;
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER activity AFTER INSERT OR UPDATE OF attainment, cost_micros, words OR DELETE ON change_runs
FOR EACH ROW EXECUTE FUNCTION keep_activity();
