package config

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/goccy/go-yaml/ast"
	"github.com/redis/go-redis/v9"

	"github.com/sandboxd/sandboxd/daemon/internal/document"
)

// size is bytes. 512m, 512MB, 512Mi and 512 MiB are all powers of two, as in Docker.
type size int64

func (s *size) UnmarshalYAML(node ast.Node) error {
	text := strings.Join(strings.Fields(document.Written(node)), " ")
	if strings.HasSuffix(text, "i") {
		text += "B"
	}
	bytes, err := units.RAMInBytes(text)
	if err != nil || bytes <= 0 || bytes > 1<<56 {
		return document.Refuse(node, "a size above zero, such as 512MiB or 2GiB")
	}
	*s = size(bytes)
	return nil
}

type duration time.Duration

func (d *duration) UnmarshalYAML(node ast.Node) error {
	const longest = 10 * 365 * 24 * time.Hour
	text, scale := strings.ReplaceAll(document.Written(node), " ", ""), time.Duration(1)
	if days, found := strings.CutSuffix(text, "d"); found {
		text, scale = days+"h", 24
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 || parsed > longest/scale {
		return document.Refuse(node, "a time above zero and up to ten years, with its unit, such as 90s, 30m, 1h or 7d")
	}
	*d = duration(parsed * scale)
	return nil
}

func (d duration) or(fallback time.Duration) time.Duration { return cmp.Or(time.Duration(d), fallback) }

type count int64

func (c *count) UnmarshalYAML(node ast.Node) error {
	number, err := strconv.ParseInt(document.Written(node), 10, 64)
	if err != nil || number <= 0 || number > 4_000_000 {
		return document.Refuse(node, "a whole number from 1 to 4000000")
	}
	*c = count(number)
	return nil
}

type cores float64

func (c *cores) UnmarshalYAML(node ast.Node) error {
	number, err := strconv.ParseFloat(document.Written(node), 64)
	if inRange := number > 0 && number <= 4096; err != nil || !inRange {
		return document.Refuse(node, "a number of CPUs above zero, such as 0.5 or 2")
	}
	*c = cores(number)
	return nil
}

type redisURL string

func (r *redisURL) UnmarshalYAML(node ast.Node) error {
	if _, err := redis.ParseURL(document.Written(node)); err != nil {
		// Quotes neither the URL nor the error, since both may hold a password.
		return errors.New("is not a URL such as redis://127.0.0.1:6379/0")
	}
	*r = redisURL(document.Written(node))
	return nil
}
