/**
 * Checks the shape of the JSON that peers send. A shape is a type guard, and `Infer` gives its type, so a message is
 * declared once. Import this as `is`. Unlike zod, a check copies nothing and leaves unknown fields in place: newer releases
 * add them, and Raft must store its entries whole.
 */
export type Shape<T> = (value: unknown) => value is T;
export type Infer<S> = S extends Shape<infer T> ? T : never;

type Fields = Readonly<Record<string, Shape<unknown>>>;
type Flat<T> = { [Key in keyof T]: T[Key] };
type ObjectOf<F extends Fields> = Flat<
  & { readonly [Key in keyof F as undefined extends Infer<F[Key]> ? never : Key]: Infer<F[Key]> }
  & { readonly [Key in keyof F as undefined extends Infer<F[Key]> ? Key : never]?: Infer<F[Key]> }
>;

export const string = (value: unknown): value is string => typeof value === "string";
export const boolean = (value: unknown): value is boolean => typeof value === "boolean";
export const number = (value: unknown): value is number => Number.isFinite(value);
export const integer = (value: unknown): value is number => Number.isInteger(value);
/** An integer from 0 up. */
export const natural = (value: unknown): value is number => integer(value) && value >= 0;
export const bytes = (value: unknown): value is Uint8Array => value instanceof Uint8Array;
/** For a body that says nothing in this release. Whatever a newer one puts there is passed over. */
export const nothing = (_value: unknown): _value is void => true;

export function oneOf<const T extends string>(...choices: readonly T[]): Shape<T> {
  return (value): value is T => choices.includes(value as T);
}

export function keyOf<T extends object>(table: T): Shape<keyof T> {
  return (value): value is keyof T => string(value) && Object.hasOwn(table, value);
}

export function optional<T>(shape: Shape<T>): Shape<T | undefined> {
  return (value): value is T | undefined => value === undefined || shape(value);
}

export function nullable<T>(shape: Shape<T>): Shape<T | null> {
  return (value): value is T | null => value === null || shape(value);
}

/** Narrows a shape by a rule that its type cannot express. */
export function where<T>(shape: Shape<T>, holds: (value: T) => boolean): Shape<T> {
  return (value): value is T => shape(value) && holds(value);
}

export function array<T>(item: Shape<T>): Shape<readonly T[]> {
  return (value): value is T[] => Array.isArray(value) && value.every(item);
}

/** Further items are passed over, as unknown fields are. */
export function tuple<S extends Shape<unknown>[]>(...items: S): Shape<Readonly<{ [At in keyof S]: Infer<S[At]> }>> {
  return (value): value is never => Array.isArray(value) && items.every((item, at) => item(value[at]));
}

/** An object that is used as a map. */
export function record<T>(item: Shape<T>): Shape<Readonly<Record<string, T>>> {
  return (value): value is Record<string, T> => isObject(value) && Object.values(value).every(item);
}

/** Spread the result's `fields` to extend it. */
export function object<F extends Fields>(fields: F): Shape<ObjectOf<F>> & { readonly fields: F } {
  const check = (value: unknown): value is ObjectOf<F> => {
    if (!isObject(value)) return false;
    for (const key in fields) if (!fields[key](value[key])) return false;
    return true;
  };
  return Object.assign(check, { fields });
}

/** A union that is told apart by its `kind` field, given as the other fields of each kind. */
export function kinds<Table extends Record<string, Fields>>(
  table: Table,
): Shape<{ [Kind in keyof Table]: Flat<{ readonly kind: Kind } & ObjectOf<Table[Kind]>> }[keyof Table]> {
  const shapes = new Map<unknown, Shape<unknown>>(Object.keys(table).map((kind) => [kind, object(table[kind])]));
  return (value): value is never => isObject(value) && (shapes.get(value.kind)?.(value) ?? false);
}

/** A union that is told apart by whether it has a field. */
export function ifHas<With, Without>(key: string, withIt: Shape<With>, without: Shape<Without>): Shape<With | Without> {
  return (value): value is With | Without => isObject(value) && (key in value ? withIt(value) : without(value));
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
