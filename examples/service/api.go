package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/weir/weir/otelmetrics/httpmetrics"
)

const maxBodyBytes = 4 << 10

type api struct{ orders *store }

func newAPI(orders *store) http.Handler {
	router := chi.NewRouter()
	route := httpmetrics.WithRoute(func(r *http.Request) string { return chi.RouteContext(r.Context()).RoutePattern() })
	// First, so that the other middleware's time and answers are measured too.
	router.Use(func(next http.Handler) http.Handler { return httpmetrics.Handler(next, route) })
	router.Use(middleware.Recoverer, middleware.RequestSize(maxBodyBytes))

	a := api{orders}
	router.Post("/orders", a.place)
	router.Get("/orders/{id}", a.show)
	return router
}

func (a api) place(w http.ResponseWriter, r *http.Request) {
	var o order
	err := json.NewDecoder(r.Body).Decode(&o)
	if err != nil || o.Item == "" || o.Cents <= 0 {
		checkouts.With(checkout{Outcome: invalid}).Inc()
		http.Error(w, `send up to 4 KiB such as {"item": "tea", "cents": 450}`, http.StatusBadRequest)
		return
	}
	if o.ID, err = a.orders.add(r.Context(), o); err != nil {
		checkouts.With(checkout{Outcome: failed}).Inc()
		fail(w, r, err)
		return
	}
	checkouts.With(checkout{Outcome: placed}).Inc()
	orderValue.Record(float64(o.Cents))
	answer(w, http.StatusCreated, o)
}

func (a api) show(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.ParseInt(chi.URLParam(r, "id"), 10, 64)
	if err != nil {
		http.Error(w, "an order's ID is a number", http.StatusBadRequest)
		return
	}
	switch o, err := a.orders.get(r.Context(), id); {
	case errors.Is(err, sql.ErrNoRows):
		http.NotFound(w, r)
	case err != nil:
		fail(w, r, err)
	default:
		answer(w, http.StatusOK, o)
	}
}

func answer(w http.ResponseWriter, status int, o order) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(o) // it fails only if the client has left
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		return // the client has left: with no answer it counts as canceled, and spends no budget
	}
	slog.ErrorContext(r.Context(), "the database failed", "error", err)
	http.Error(w, "try again later", http.StatusInternalServerError)
}
