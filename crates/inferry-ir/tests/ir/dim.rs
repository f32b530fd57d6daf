use inferry_ir::Dim;

#[test]
fn equal_polynomials_have_one_form() {
    let (a, b) = (Dim::named("a"), Dim::named("b"));
    let product = (a.clone() + b.clone()) * (a.clone() - b.clone());
    assert_eq!(product, a.clone() * a.clone() - b.clone() * b);
    assert_eq!((a * Dim::from(2) - Dim::from(1)).to_string(), "2*a - 1");
}

#[test]
fn division_is_exact_or_refused() {
    let n = Dim::named("n");
    assert_eq!(
        (n.clone() * Dim::from(6)).exact_div(&(n.clone() * Dim::from(3))),
        Some(Dim::from(2))
    );
    assert_eq!((n.clone() + Dim::from(1)).exact_div(&n), None);
    assert_eq!(n.exact_div(&Dim::from(0)), None);
}

#[test]
fn bounds_are_claimed_only_where_they_hold() {
    let n = Dim::named_at_least("n", 1);
    assert!((n.clone() - Dim::from(1)).is_at_least(0));
    assert!(!(Dim::from(9) - n.clone()).is_at_least(0) && !Dim::named("m").is_at_least(1));
    assert!(!Dim::unknown_integer().is_at_least(0));
    assert_eq!(n.broadcast(&n.minimum(&512.into())), Some(n.clone()));
    assert_ne!(n.broadcast(&Dim::named("m")), Some(n));
    assert_eq!(Dim::from(2).broadcast(&3.into()), None);
}

#[test]
fn overflow_and_endless_growth_become_unknown() {
    assert_eq!((Dim::from(i64::MAX) * Dim::from(2)).value(), None);
    let tower = (0..100).fold(Dim::named("n"), |dim, _| dim.clone() * dim + Dim::from(1));
    assert!(tower.to_string().len() < 200);
}
