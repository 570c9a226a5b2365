/* What reading and rewriting a job's request needs. */
