ALTER TYPE hit ADD ATTRIBUTE vote_bonus double precision;
