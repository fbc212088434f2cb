package controllers

import (
	"context"
	"time"

	"github.com/allowlistsync/allowlistsync/controllers/ledger"
	"github.com/allowlistsync/allowlistsync/internal/store"
)

const (
	// A survey gives way to scans once it has cost as many requests as they
	// would, or has taken a good part of a removal's time.
	surveyPageSize, maxSurveyPages = 1000, 50
	surveyTimeout                  = 5 * time.Second
)

// lookAgain has the readers of some buckets look for what a removal may be waiting for.
func (c *Controller) lookAgain(buckets []store.Bucket, now time.Time) {
	for _, bucket := range buckets {
		c.looks[bucket] = now
	}
	for bucket, since := range c.looks {
		if c.surveying.Has(bucket) {
			continue
		}
		delete(c.looks, bucket)
		survey, scanners := c.ledger.LookAgain(bucket, since)
		c.dueOwners.Insert(scanners...)
		if survey != nil {
			c.startSurvey(survey)
		}
	}
}

func (c *Controller) startSurvey(survey *ledger.Survey) {
	c.surveying.Insert(survey.Bucket)
	began := time.Now()
	c.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(c.ctx, min(surveyTimeout, c.options.RemovalDeadline/4))
		defer cancel()
		objects, err := c.scanner.Survey(ctx, survey.Bucket, survey.Prefixes, surveyPageSize*min(len(survey.Owners), maxSurveyPages))
		c.post(func() {
			c.surveying.Delete(survey.Bucket)
			if err != nil {
				c.ledger.SurveyFailed(survey)
				return
			}
			c.ledger.Surveyed(survey, objects, began)
		})
	})
}
