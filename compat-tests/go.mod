module github.com/twinmq/twinmq/compat-tests

go 1.26.0
